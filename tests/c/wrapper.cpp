// The C++ wrapper.
#include <abilitykit.hpp>
#include <csignal>
#include <future>
#include <memory>
#include <optional>
#include <type_traits>
#include <unistd.h>

#include "harness.h"

static_assert(!std::is_constructible_v<ak::Client, const char (&)[16]>, "a bundle name must not convert to `poll`");
static_assert(!std::is_constructible_v<ak::Client, char *, const char *>, "a bundle name must not convert to `poll`");

TEST(the_wrapper_acts_as_a_bundle) {
  install_example("echo");
  try {
    (void)ak::Client(false, "com.example.echo").cards();
    CHECK(!"an ordinary app listed the cards");
  } catch (const ak::Error &error) {
    CHECK(error.code() == AK_ERR_NOT_SYSTEM_APP);
  }
}

TEST(the_wrapper_runs_commands) {
  ak::Client client;
  std::string streamed;
  auto token = std::make_shared<int>();
  ak::ExecOptions options;
  options.env = {{"WHO", "world"}};
  options.on_event = [&streamed, token](uint32_t event, std::string_view data) {
    if (event == AK_EVENT_STDOUT) streamed += data;
  };
  auto info = client.exec("echo hello $WHO", std::move(options));
  CHECK(streamed == "hello world\n" && info->exit_code == 0 && token.use_count() == 1);

  ak::ExecOptions background;
  background.background = true;
  auto cat = client.exec("cat", background);
  std::promise<void> exited;
  auto subscription = client.subscribe(cat->session_id, [&](uint32_t event, std::string_view) {
    if (event == AK_EVENT_EXIT) exited.set_value();
  });
  client.send_message(cat->session_id, "text");
  client.close_stdin(cat->session_id);
  exited.get_future().wait();
  CHECK(client.wait_session(cat->session_id)->output_text == std::string("text"));
}

TEST(the_wrapper_throws_errors_with_their_code) {
  auto token = std::make_shared<int>();
  try {
    ak::AgentCallbacks callbacks;
    callbacks.on_data = [token](std::string_view) {};
    (void)ak::Client().connect("com.example.absent", "Agent", "agent", std::move(callbacks));
    CHECK(!"it connected");
  } catch (const ak::Error &error) {
    CHECK(error.code() == AK_ERR_AGENT_NOT_FOUND && strstr(error.what(), "com.example.absent") && token.use_count() == 1);
  }
}

TEST(the_wrapper_disconnects_at_the_end_of_a_scope) {
  install_example("echo");
  install_example("weather");
  ak::Client client;
  std::string received;
  {
    ak::AgentCallbacks callbacks;
    callbacks.on_data = [&](std::string_view data) { received += data; };
    callbacks.on_disconnect = [&] { received += "."; };
    ak::Proxy proxy = client.connect("com.example.echo", "EchoAgent", "echo", callbacks), moved = std::move(proxy);
    moved.send("hello");
  }
  CHECK(received == "hello." && client.cards()->count == 2);
  CHECK(client.execute_skill("weather", "getToday", R"(["Oslo"])")->code == 0);
}

TEST(the_wrapper_runs_no_callback_after_its_handle) {
  install_example("echo");
  auto token = std::make_shared<int>();
  ak::Client client(true);
  {
    ak::AgentCallbacks callbacks;
    callbacks.on_data = [token](std::string_view) { CHECK(!"data came late"); };
    callbacks.on_disconnect = [] { CHECK(!"the disconnect came late"); };
    client.connect("com.example.echo", "EchoAgent", "echo", std::move(callbacks)).send("hello");
  }
  while (token.use_count() > 1) client.dispatch(-1);

  ak::Proxy proxy;
  ak::AgentCallbacks callbacks;
  callbacks.on_data = [&proxy, token](std::string_view) { ++*token, proxy = ak::Proxy(); };
  proxy = client.connect("com.example.echo", "EchoAgent", "echo", std::exchange(callbacks, {}));
  proxy.send("one"), proxy.send("two");
  while (token.use_count() > 1) client.dispatch(-1);
  CHECK(*token == 1);
}

TEST(the_wrapper_reports_undelivered_messages) {
  install_example("echo");
  ak::Client client;
  ak::Proxy proxy = client.connect("com.example.echo", "EchoAgent", "echo", {});
  long agent = get_only_host_pid();
  CHECK(kill(agent, SIGSTOP) == 0);
  // Small enough for the shared ring, so the send itself leaves no backlog.
  proxy.send("unread");
  try {
    proxy.disconnect();
    CHECK(!"the disconnect succeeded");
  } catch (const ak::Error &error) {
    CHECK(error.code() == AK_ERR_SEND_FAILED && proxy.get() == 0);
  }
}

namespace {

constexpr const char *DAEMON = "com.example.daemon";

ak::Client open_polled_client() {
  ak::ClientOptions options;
  options.poll = true;
  return ak::Client(options);
}

}  // namespace

TEST(the_wrapper_waits_for_no_peer_in_a_poll_loop) {
  install_example("echo");
  ak::ClientOptions options;
  options.poll = true;
  options.call_timeout_ms = AK_TIMEOUT_NEVER;
  ak::Client client(options);
  auto token = std::make_shared<int>();
  long broker = get_broker_pid();
  {
    ak::AgentCallbacks callbacks;
    callbacks.on_data = [token](std::string_view) {};
    ak::Proxy proxy = client.connect("com.example.echo", "EchoAgent", "echo", std::move(callbacks));
    // A destructor that waited for the broker would never return.
    CHECK(kill(broker, SIGSTOP) == 0);
  }
  CHECK(kill(broker, SIGCONT) == 0);
  WAIT_UNTIL((client.dispatch(), token.use_count() == 1));
}

TEST(the_wrapper_hosts_and_calls_in_one_poll_loop) {
  ak::Client client = open_polled_client();
  CHECK(client.install("../../examples/daemon/app")->agent_ids.count == 1);
  std::string log;
  auto expect_log = [&](const std::string &expected) {
    WAIT_UNTIL((client.dispatch(), log.size() >= expected.size()));
    CHECK_TEXT(log.c_str(), expected.c_str());
    log.clear();
  };
  auto record_error = [&](const ak::Error *error) { log += std::to_string(error ? error->code() : 0) + ";"; };

  std::optional<ak::Request> deferred;
  ak::Ability ability;
  ability.bundle_name = DAEMON;
  ability.on_connect = [](ak::HostConnection connection, const ak_want_info &) { connection.emplace_data<int>(40); };
  ability.on_data = [](ak::HostConnection connection, std::string_view data) {
    CHECK(!connection.get_data<long>());
    connection.send(std::to_string(*connection.get_data<int>() += std::stoi(std::string(data))));
  };
  ability.on_request = [&](ak::Request request, ak::SequenceReader data) { log += data.read_string() + ";", deferred = request; };
  ability.on_exit = record_error;
  ak::Host host;
  client.serve_async(ability, [&](const ak::Error *error, ak::Host value) { record_error(error), host = std::move(value); });
  expect_log("0;");

  ak::AgentCallbacks callbacks;
  callbacks.on_data = [&](std::string_view data) { log += std::string(data) + ";"; };
  callbacks.on_close = record_error;
  ak::Proxy proxy;
  client.connect_async(DAEMON, "Agent", "status", callbacks, [&](const ak::Error *error, ak::Proxy value) { record_error(error), proxy = std::move(value); });
  expect_log("0;");
  proxy.send("2"), proxy.send("not a number");
  expect_log("42;35600009;");

  ak::Service service = client.connect_service(DAEMON, "Service");
  auto record_reply = [&](const ak::Error *error, ak::SequenceReader reply) { log += std::to_string(error ? error->code() : reply.read_bytes().at(1)) + ";"; };
  service.call_async(1, ak::Sequence().write_int(1), record_reply);
  expect_log("16000050;");
  service.call_async(1, ak::Sequence().write_string("hello"), record_reply);
  expect_log("hello;");
  CHECK(deferred->connection().get_caller()->pid == getpid() && deferred->reply(ak::Sequence().write_bytes({0, 255})));
  expect_log("255;");

  host.detach_async(record_error);
  expect_log("0;0;");
  host = client.serve(ability);
  client.uninstall(DAEMON);
  expect_log("18500001;");
}

TEST(the_wrapper_writes_cards_and_completes_async_calls) {
  install_example("daemon/app");
  ak::Client client = open_polled_client();
  int change_count = 0, done_count = 0;
  ak::Watcher watcher = client.watch(AK_WATCH_CARDS, [&](uint32_t event, std::string_view bundle) {
    CHECK(event == AK_WATCH_EVENT_CARDS_CHANGED && bundle == DAEMON);
    change_count++;
  });
  std::string card = ak_card_json(client.cards()->items[0]);
  client.delete_card(DAEMON, "status");
  client.register_card(card);
  client.update_card_async(card.replace(card.find("1.0.0"), 1, "2"), [&](const ak::Error *error) { done_count += !error; });
  client.cards_async([&](const ak::Error *, const ak_card_list *cards) { done_count += *ak_card_version(cards->items[0]) == '2'; });

  auto token = std::make_shared<std::string>();
  auto create_options = [&] {
    ak::ExecOptions options;
    options.on_event = [token](uint32_t event, std::string_view text) { *token += event == AK_EVENT_STDOUT ? text : ""; };
    return options;
  };
  client.exec_async("echo hi; exit 3", create_options(), [&](const ak::Error *, const ak_session_info *info) { done_count += info->exit_code == 3; });
  client.connect_async("com.example.absent", "Agent", "agent", {[token](std::string_view) {}, {}, {}, {}},
                       [&](const ak::Error *error, ak::Proxy proxy) { done_count += error->code() == AK_ERR_AGENT_NOT_FOUND && !proxy.get(); });
  WAIT_UNTIL((client.dispatch(), done_count == 4 && token.use_count() == 1));
  CHECK(change_count == 3 && *token == "hi\n");

  client.exec_async("sleep 999", create_options(), [&](const ak::Error *error, const ak_session_info *) { done_count += error != nullptr; });
  client = ak::Client();
  CHECK(token.use_count() == 1);
}

TEST(the_wrapper_passes_bytes_and_deadlines) {
  ak::Client client;
  ak::ExecOptions options;
  options.raw_output = true;
  options.input = std::string("\x1f\x8b\0\xff", 4);
  auto info = client.exec_argv({"cat"}, options);
  CHECK(std::string(info->output_text, info->output_len) == *options.input);
  try {
    ak::set_next_call_options(20);
    client.exec_argv({"sleep", "999"});
    CHECK(!"it ended");
  } catch (const ak::Error &error) {
    CHECK(error.code() == AK_ERR_TIMED_OUT);
  }
}
