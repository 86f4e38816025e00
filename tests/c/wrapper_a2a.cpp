// A2A messages through the C++ wrapper.
#include <abilitykit.hpp>

#include "harness.h"

namespace {

constexpr const char *BUNDLE = "com.example.assistant";

void install_assistant() { run_shell("cd ~ && abilitykit new agent assistant >/dev/null && abilitykit install assistant >/dev/null"); }

/// `token` counts the callbacks that have not been released.
ak::MessageOptions create_options(std::string &streamed, const std::shared_ptr<int> &token) {
  ak::MessageOptions options;
  options.on_update = [&streamed, token](const ak_task_update &update) { streamed.append(update.text, update.text_len); };
  return options;
}

}  // namespace

TEST(the_wrapper_sends_a2a_messages) {
  install_assistant();
  ak::Client client;
  std::string streamed;
  auto token = std::make_shared<int>();
  auto task = client.send_agent_message(BUNDLE, "Agent", "assistant", "one", create_options(streamed, token));
  CHECK(task->state == AK_TASK_STATE_COMPLETED && streamed == "You said: one");
  CHECK_TEXT(task->artifacts[0].parts[0].text, "You said: one");

  ak::MessageOptions options;
  options.message_json = R"({"parts": [{"text": "two"}]})";
  options.context_id = "chosen";
  task = client.send_agent_message(BUNDLE, "Agent", "assistant", "", options);
  CHECK_TEXT(task->text, "You said: two");
  CHECK_TEXT(task->context_id, "chosen");

  try {
    client.send_agent_message(BUNDLE, "Agent", "absent", "three", create_options(streamed, token));
    CHECK(!"an absent agent answered");
  } catch (const ak::Error &error) {
    CHECK(error.code() == AK_ERR_AGENT_NOT_FOUND);
  }
  WAIT_UNTIL(token.use_count() == 1);
}

TEST(the_wrapper_sends_a2a_messages_without_blocking) {
  install_assistant();
  ak::Client client(true);
  std::string streamed, answer;
  auto token = std::make_shared<int>();
  auto done = [&](const ak::Error *error, const ak_task *task) { answer = error ? error->what() : task->text; };
  client.send_agent_message_async(BUNDLE, "Agent", "assistant", "one", create_options(streamed, token), done);
  while (answer.empty() || token.use_count() > 1) client.dispatch(-1);
  CHECK_TEXT(answer.c_str(), "You said: one");
  CHECK(streamed == answer);
}
