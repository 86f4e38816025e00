/* A blocking A2A message over one keep-alive connection, to BENCH_PORT on loopback, at BENCH_PATH, with BENCH_TOKEN. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"

static int server;
static const char *port, *path, *token;

static void connect_to_server(void) {
  REQUIRE((port = getenv("BENCH_PORT")) && (path = getenv("BENCH_PATH")) && (token = getenv("BENCH_TOKEN")));
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(port)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  REQUIRE((server = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
  REQUIRE(setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
  REQUIRE(connect(server, (struct sockaddr *)&address, sizeof address) == 0);
}

static void send_a2a_message(void) {
  static int message_number;
  char body[256], text[4096];
  int body_length = snprintf(body, sizeof body,
                             "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"SendMessage\",\"params\":{\"message\":{"
                             "\"messageId\":\"%036d\",\"role\":\"ROLE_USER\",\"parts\":[{\"text\":\"hello\"}]}}}",
                             message_number++);
  ssize_t length = snprintf(text, sizeof text,
                            "POST %s HTTP/1.1\r\nHost: 127.0.0.1:%s\r\nAuthorization: Bearer %s\r\nA2A-Version: 1.0\r\n"
                            "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
                            path, port, token, body_length, body);
  REQUIRE(write(server, text, length) == length);
  length = 0;
  do {
    ssize_t count = read(server, text + length, sizeof text - 1 - length);
    REQUIRE(count > 0);
    length += count;
  } while (text[length - 1] != '}');
  text[length] = '\0';
  REQUIRE(strstr(text, "echo: hello") && strstr(text, "TASK_STATE_COMPLETED"));
}

const Mode HTTP_MODES[] = {{"a2a", connect_to_server, send_a2a_message}, {0}};
