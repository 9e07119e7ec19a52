/* `moongate check`: finds what would keep the gateway from starting, without starting it. */
#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/loader.h"
#include "cli/commands.h"
#include "cli/config_argument.h"

/* systemd makes the service's folder here, and gives it to the service's user. */
static const char STATE_FOLDERS[] = "/var/lib/";

struct path {
    char text[PATH_MAX];
};

static struct path beside(const char *path, const char *name) {
    struct path copy, result;
    snprintf(copy.text, sizeof copy.text, "%s", path);
    snprintf(result.text, sizeof result.text, "%s/%s", dirname(copy.text), name);
    return result;
}

/* The package opens its folder only to root and to the group of the service's user, who is a system
 * user of the same name. Returns NULL for any other folder, since root may run that gateway, and
 * unless this process can become that user. */
static const struct passwd *find_service_user(const char *path) {
    enum { LAST_SYSTEM_USER = 999 };
    struct stat folder;
    if (geteuid() || stat(beside(path, ".").text, &folder) || folder.st_uid ||
        folder.st_mode & S_IRWXO)
        return NULL;
    const struct group *group = getgrgid(folder.st_gid);
    const struct passwd *user = group ? getpwnam(group->gr_name) : NULL;
    return user && user->pw_uid && user->pw_uid <= LAST_SYSTEM_USER ? user : NULL;
}

static bool check_data_dir(const char *data_dir, struct error *error) {
    if (!strncmp(data_dir, STATE_FOLDERS, strlen(STATE_FOLDERS)) || !access(data_dir, W_OK) ||
        (errno == ENOENT && (!access(beside(data_dir, ".").text, W_OK) || errno == ENOENT)))
        return true;
    return error_set(error,
                     "cannot write to the data_dir %s: %s. The package's service needs: gateway { "
                     "data_dir = \"/var/lib/moongate\" }",
                     data_dir, strerror(errno));
}

/* Root can read every file, so its check says nothing about the service's. The process stays that
 * user afterwards. */
static bool check_as_service(const char *path, const char *data_dir, struct error *error) {
    const struct passwd *user = find_service_user(path);
    if (!user || initgroups(user->pw_name, user->pw_gid) || setgid(user->pw_gid) ||
        setuid(user->pw_uid))
        return true;
    char name[LOGIN_NAME_MAX];
    snprintf(name, sizeof name, "%s", user->pw_name);
    struct path variables = beside(path, "environment");
    if (access(variables.text, R_OK) && errno == EACCES)
        fprintf(stderr, "warning: the user %s cannot read %s, so a change there needs a restart\n",
                name, variables.text);
    struct config *config = loader_read_config(path, error);
    /* Any other failure comes from variables that the service gets from systemd. */
    bool can_read = config || !strstr(error->text, strerror(EACCES));
    config_release(config);
    if (!can_read)
        return error_set(error, "%s. The service runs as the user %s, who must be able to read it",
                         error->text, name);
    return check_data_dir(data_dir, error) ||
           error_set(error, "%s: the user %s %s", path, name, error->text);
}

static void warn_of_missing_folders(const struct config *config) {
    struct error error;
    for (size_t i = 0; i < config->listener_count; i++)
        if (!listener_check_files(config, &config->listeners[i], &error))
            fprintf(stderr, "warning: %s\n", error.text);
}

int command_check(int argc, char **argv) {
    const char *path = config_argument(
        argc, argv,
        "Loads the config and its scripts, and reports the first mistake. It opens no port.\n"
        "Run as root on the package's config, it also checks that the service can read each file.");
    struct error error;
    struct config *config = loader_read_config(path, &error);
    if (config)
        warn_of_missing_folders(config);
    bool is_sound = config && check_as_service(path, config->gateway.data_dir, &error);
    config_release(config);
    if (!is_sound) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    printf("%s: ok\n", path);
    return EXIT_SUCCESS;
}
