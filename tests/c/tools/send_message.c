/* send_message BUNDLE ABILITY AGENT_ID TEXT...: sends each text as an A2A message, and prints each update and each task. */
#include <abilitykit.h>
#include <semaphore.h>
#include <stdio.h>

static sem_t finished;

static void on_update(void *user_data, const ak_task_update *update) {
  fwrite(update->text, 1, update->text_len, user_data);
  fflush(user_data);
}

static void print_task(const ak_task *task) {
  const char *part = task->artifact_count ? task->artifacts[0].parts[0].text : "";
  printf("|%u|%s|%s\n", task->state, task->text, part);
}

static void on_done(void *user_data, ak_status status, const char *detail, const ak_task *task) {
  *(ak_status *)user_data = status;
  if (status == AK_OK) print_task(task);
  fputs(detail, stderr);
  sem_post(&finished);
}

/* The last text goes through the asynchronous form. */
int main(int argc, char **argv) {
  ak_want want = {sizeof want, .bundle_name = argv[1], .ability_name = argv[2]};
  ak_message_options options = {sizeof options, .user_data = stdout, .on_update = on_update};
  ak_task *task = NULL;
  for (int index = 4; index < argc - 1; index++) {
    ak_task *previous = task;
    if (ak_agent_send_agent_message(0, &want, argv[3], argv[index], &options, &task) != AK_OK) return 1;
    ak_free(previous);
    print_task(task);
    options.task_id = task->state == AK_TASK_STATE_INPUT_REQUIRED ? task->id : NULL;
  }
  ak_status status;
  sem_init(&finished, 0, 0);
  if (ak_agent_send_agent_message_async(0, &want, argv[3], argv[argc - 1], &options, on_done, &status) != AK_OK) return 1;
  while (sem_wait(&finished) != 0) continue;
  ak_free(task);
  return status != AK_OK;
}
