/* send_concurrently BUNDLE AGENT_ID: runs 50 A2A tasks at once, and prints each one's text, updates and answer. */
#include <abilitykit.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

enum { TASK_COUNT = 50, TEXT_BYTES = 256 };

struct call {
  char text[TEXT_BYTES], updates[TEXT_BYTES];
};

static sem_t finished;

static void on_update(void *user_data, const ak_task_update *update) {
  struct call *call = user_data;
  size_t length = strlen(call->updates);
  snprintf(call->updates + length, TEXT_BYTES - length, "%s", update->text);
}

static void on_done(void *user_data, ak_status status, const char *detail, const ak_task *task) {
  struct call *call = user_data;
  printf("%s|%s|%s\n", call->text, call->updates, status == AK_OK ? task->text : detail);
  sem_post(&finished);
}

int main(int argc, char **argv) {
  static struct call calls[TASK_COUNT];
  if (argc != 3) return 2;
  ak_want want = {sizeof want, .bundle_name = argv[1], .ability_name = "Agent"};
  sem_init(&finished, 0, 0);
  for (int index = 0; index < TASK_COUNT; index++) {
    struct call *call = &calls[index];
    ak_message_options options = {sizeof options, .user_data = call, .on_update = on_update};
    snprintf(call->text, TEXT_BYTES, "%d", index);
    if (ak_agent_send_agent_message_async(0, &want, argv[2], call->text, &options, on_done, call) != AK_OK) return 1;
  }
  for (int index = 0; index < TASK_COUNT; index++)
    while (sem_wait(&finished) != 0) continue;
  return 0;
}
