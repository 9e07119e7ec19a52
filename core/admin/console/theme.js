// Light or dark: as the system says, until the button says otherwise.

const KEY = "moongate-theme";

/** @param {HTMLElement} button @param {() => void} redraw */
export function offerThemes(button, redraw) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const usual = () => system.matches ? "dark" : "light";
  const current = () => localStorage.getItem(KEY) ?? usual();
  const other = () => current() === "dark" ? "light" : "dark";

  function apply() {
    document.documentElement.style.colorScheme = current();
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `${button.textContent} theme`;
    redraw();
  }

  button.onclick = () => {
    if (other() === usual()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other());
    apply();
  };
  system.onchange = apply;
  apply();
}
