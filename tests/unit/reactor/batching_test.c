#include "reactor/batching.h"

#include <stdlib.h>

#include "reactor/flow.h"
#include "test.h"

enum { SECOND = 1000000, FLEET_GAP = 50 };

struct scene {
    struct batching batching;
    uint64_t now;
};

static bool batches(const struct scene *scene) {
    return batching_interval(&scene->batching, scene->now) > 0;
}

/* Devices that were silent for a second report, one each `gap`. Returns how often it batched. */
static unsigned report(struct scene *scene, uint64_t gap, uint64_t duration) {
    unsigned batched = 0;
    for (uint64_t end = scene->now + duration; scene->now < end; scene->now += gap) {
        batching_count(&scene->batching, &(uint8_t){0}, SECOND, scene->now);
        batched += batches(scene);
    }
    return batched;
}

static struct scene under_load(void) {
    struct scene scene = {.now = test_random_below(SECOND)};
    report(&scene, FLEET_GAP, BATCHING_WINDOW_US);
    assert_true(batches(&scene));
    return scene;
}

TEST(batching_needs_a_crowd) {
    struct scene scene = {0};
    assert_int_equal(report(&scene, SECOND, UINT64_C(100) * SECOND), 0);
    assert_int_equal(report(&scene, BATCHING_INTERVAL_US, SECOND), 0);
}

TEST(batching_lasts_as_long_as_the_load) {
    struct scene scene = under_load();
    assert_int_equal(report(&scene, FLEET_GAP, SECOND), SECOND / FLEET_GAP);
    scene.now += UINT64_C(2) * BATCHING_WINDOW_US;
    assert_int_equal(report(&scene, FLEET_GAP, FLEET_GAP), 0);
}

TEST(batching_never_begins_for_clients_that_wait_for_answers) {
    struct scene scene = {0};
    uint8_t streaks[1000] = {0};
    for (int i = 0; i < 100000; i++) {
        scene.now += test_random_below(10);
        batching_count(&scene.batching, &streaks[test_random_below(COUNT_OF(streaks))],
                       test_random_below(BATCHING_PROMPT_US), scene.now);
        assert_false(batches(&scene));
    }
}

TEST(batching_yields_to_one_waiting_client_among_a_fleet) {
    struct scene scene = under_load();
    uint8_t streak = 0;
    for (int i = 1; i < 300; i++) {
        uint64_t pause = FLEET_GAP + test_random_below(BATCHING_PROMPT_US - 2 * FLEET_GAP);
        batching_count(&scene.batching, &streak, pause, scene.now);
        assert_int_equal(report(&scene, FLEET_GAP, pause) > 0, i < BATCHING_STREAK);
    }
    report(&scene, FLEET_GAP, BATCHING_PROMPT_US);
    assert_true(batches(&scene));
}

TEST(batching_goes_on_for_devices_that_send_a_few_frames_at_a_time) {
    struct scene scene = under_load();
    uint8_t streak = 0;
    for (int i = 0; i < 100; i++) {
        batching_count(&scene.batching, &streak, i % BATCHING_STREAK ? 0 : SECOND, scene.now);
        assert_true(batches(&scene));
    }
}

TEST(batching_stops_while_a_prompt_reply_may_come) {
    struct scene scene = under_load();
    batching_hurry(&scene.batching, scene.now);
    assert_int_equal(report(&scene, FLEET_GAP, BATCHING_PROMPT_US), 0);
    assert_true(batches(&scene));
}

TEST(batching_shares_commits_only_within_a_crowd_and_never_for_a_peer_that_waits) {
    struct scene scene = {0};
    report(&scene, BATCHING_WINDOW_US, SECOND);
    assert_false(batching_is_scattered(&scene.batching, 0, scene.now));
    report(&scene, BATCHING_INTERVAL_US, SECOND);
    uint8_t streak = 0;
    batching_count(&scene.batching, &streak, BATCHING_WINDOW_US, scene.now);
    assert_false(batching_is_scattered(&scene.batching, streak, scene.now));
    assert_true(batching_is_scattered(&scene.batching, 0, scene.now));
    assert_false(batching_is_scattered(&scene.batching, 0, scene.now + SECOND));
}

/* A fleet reports once each `gap`, and that percentage of its reports is stored. */
static struct scene storing(uint64_t gap, unsigned percent) {
    struct scene scene = {.now = test_random_below(SECOND)};
    for (uint64_t i = 0; i < SECOND / gap; i++) {
        report(&scene, gap, gap);
        scene.batching.published += i % 10 < percent / 10;
    }
    return scene;
}

static bool follows_commits(struct scene scene) {
    return batching_follows_commits(&scene.batching, scene.now);
}

static void assert_polls_at_multiples(struct scene scene, uint32_t of) {
    uint32_t interval = batching_interval(&scene.batching, scene.now);
    assert_in_range(interval, 1, of);
    assert_int_equal((scene.now + interval) % of, 0);
}

TEST(batching_polls_once_for_each_commit_while_most_reports_are_stored) {
    assert_polls_at_multiples(storing(UINT64_C(2) * FLEET_GAP, 80), BATCHING_COMMIT_US);
    struct scene scene = storing(BATCHING_INTERVAL_US, 80);
    assert_polls_at_multiples(scene, BATCHING_SPARSE_COMMIT_US);
    assert_false(batching_is_scattered(&scene.batching, 0, scene.now)); /* It has waited. */
    report(&scene, BATCHING_INTERVAL_US, UINT64_C(3) * BATCHING_PERIOD_US);
    assert_false(follows_commits(scene));
}

TEST(batching_follows_no_commits_for_few_or_very_many_or_unstored_reports) {
    assert_false(follows_commits(storing(BATCHING_COMMIT_US, 100)));
    assert_false(follows_commits(storing(FLEET_GAP / 2, 100)));
    assert_false(follows_commits(storing(BATCHING_INTERVAL_US, 70)));
}

TEST(batching_follows_no_commits_while_somebody_waits) {
    struct scene paused = storing(BATCHING_INTERVAL_US, 100), hurried = paused;
    assert_true(follows_commits(paused));
    batching_pause_following(&paused.batching, paused.now);
    batching_hurry(&hurried.batching, hurried.now);
    assert_false(follows_commits(paused) || follows_commits(hurried));
    assert_true(batching_is_scattered(&paused.batching, 0, paused.now));
}

TEST(batching_waits_for_workers_only_while_each_has_a_large_backlog) {
    const struct flow behind = {.sent = 1, .reached = UINT32_MAX, .in_flight = 1 << 20};
    const struct flow on_its_last = {.sent = 1, .in_flight = 1 << 20};
    const struct flow nearly_done = {.sent = 6, .in_flight = 2048};
    struct flow flows[] = {behind, behind};
    struct bus bus = {.worker_count = COUNT_OF(flows)};
    struct reactor *reactor = memory_new(1, sizeof *reactor);
    reactor->bus = &bus;
    reactor->flows = flows;
    assert_true(flows_are_backlogged(reactor));
    flows[1] = on_its_last;
    assert_false(flows_are_backlogged(reactor));
    flows[1] = nearly_done;
    assert_false(flows_are_backlogged(reactor));
    free(reactor);
}
