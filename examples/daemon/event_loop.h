/* The daemon's one epoll loop. */
#ifndef EVENT_LOOP_H
#define EVENT_LOOP_H

#include <stdint.h>

typedef struct event_source {
  int fd;
  void (*on_ready)(void);
} event_source;

/* `source` must stay valid until it is closed. */
void add_source(event_source *source, uint32_t events);
/* Removes `source` and closes its descriptor, unless that is -1 already. */
void close_source(event_source *source);
/* Returns the status that stop_loop() was first given. */
int run_loop(void);
void stop_loop(int exit_status);

#endif
