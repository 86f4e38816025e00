/* Streams a command from a GLib main loop. In poll mode every callback runs on the loop's thread, so none needs a lock.
 * Usage: glib-loop [COMMAND]. Ctrl-C ends the command. */
#include <abilitykit.h>
#include <glib-unix.h>
#include <stdio.h>

typedef struct {
  GMainLoop *loop;
  ak_client client;
  ak_abort abort;
  int exit_code;
} App;

static void check_status(ak_status status) {
  if (status != AK_OK) g_error("%s %s", ak_error_message(status), ak_last_error_detail());
}

static gboolean on_readable(gint fd, GIOCondition condition, gpointer user_data) {
  App *app = user_data;
  (void)fd, (void)condition;
  check_status(ak_client_dispatch(app->client, 0));
  return G_SOURCE_CONTINUE;
}

static gboolean on_interrupt(gpointer user_data) {
  App *app = user_data;
  check_status(ak_abort_fire(app->abort));
  return G_SOURCE_CONTINUE;
}

static void on_event(void *user_data, uint32_t event, const char *data, size_t len) {
  (void)user_data;
  g_assert(g_main_context_is_owner(NULL));
  if (event == AK_EVENT_EXIT) return;
  FILE *stream = event == AK_EVENT_STDOUT ? stdout : stderr;
  fwrite(data, 1, len, stream);
  fflush(stream);
}

static void on_done(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  App *app = user_data;
  if (status != AK_OK) {
    g_printerr("%s %s\n", ak_error_message(status), detail);
  } else {
    app->exit_code = info->signal_number ? 128 + info->signal_number : info->exit_code;
  }
  g_main_loop_quit(app->loop);
}

int main(int argc, char **argv) {
  const char *command = argc > 1 ? argv[1] : "for n in 1 2 3; do echo $n; sleep 0.2; done";
  App app = {.loop = g_main_loop_new(NULL, FALSE), .exit_code = 1};

  ak_client_options polled = {.struct_size = sizeof polled, .poll = true};
  int32_t fd;
  check_status(ak_client_open(&polled, &app.client));
  check_status(ak_client_fd(app.client, &fd));
  check_status(ak_abort_open(app.client, &app.abort));
  guint events = g_unix_fd_add(fd, G_IO_IN, on_readable, &app);
  guint interrupts = g_unix_signal_add(SIGINT, on_interrupt, &app);

  ak_session_callbacks callbacks = {.struct_size = sizeof callbacks, .on_event = on_event};
  ak_exec_options options = {.struct_size = sizeof options, .callbacks = &callbacks, .abort = app.abort};
  check_status(ak_cli_exec_cmd_async(app.client, command, &options, on_done, &app));
  g_main_loop_run(app.loop);

  /* The client owns the descriptor, so its watch is removed first. */
  g_source_remove(events);
  g_source_remove(interrupts);
  check_status(ak_client_close(app.client));
  g_main_loop_unref(app.loop);
  return app.exit_code;
}
