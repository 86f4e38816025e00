/* Pipes random bytes through a confined `gzip` and back, and compares them, without blocking the loop. */
#ifndef ROUND_TRIP_H
#define ROUND_TRIP_H

#include <abilitykit.h>

/* Answers `request` when it ends, with the number of bytes that came back unchanged. One runs at a time. */
void start_round_trip(ak_client client, const ak_request *request, size_t byte_count);

#endif
