#include "event_loop.h"

#include <err.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

static int epoll_fd = -1;
/* Negative while the loop runs. */
static int loop_status = -1;

void add_source(event_source *source, uint32_t events) {
  struct epoll_event event = {.events = events, .data.ptr = source};
  if (epoll_fd < 0) epoll_fd = epoll_create1(EPOLL_CLOEXEC);
  if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, source->fd, &event) != 0) err(1, "epoll_ctl");
}

void close_source(event_source *source) {
  if (source->fd < 0) return;
  epoll_ctl(epoll_fd, EPOLL_CTL_DEL, source->fd, NULL);
  close(source->fd);
  source->fd = -1;
}

int run_loop(void) {
  while (loop_status < 0) {
    /* One event at a time, because a handler may close another source. */
    struct epoll_event event;
    if (epoll_wait(epoll_fd, &event, 1, -1) == 1) ((event_source *)event.data.ptr)->on_ready();
    else if (errno != EINTR) err(1, "epoll_wait");
  }
  return loop_status;
}

void stop_loop(int exit_status) {
  if (loop_status < 0) loop_status = exit_status;
}
