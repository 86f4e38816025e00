// Uses each feature of the daemon, and exits with status 1 unless it behaves.
#include <abilitykit.hpp>
#include <iostream>
#include <optional>

namespace {

constexpr const char *BUNDLE = "com.example.daemon";
constexpr uint32_t REQUEST_ROUND_TRIP = 1;
constexpr int64_t BYTE_COUNT = 100'000'000;
constexpr const char *CARD = R"({
  "agentId": "second", "name": "Second", "description": "Registered at run time.", "version": "1.0.0",
  "category": "example", "iconUrl": "icon.png", "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
  "skills": [{ "id": "count", "name": "Count", "description": "Counts the cards.", "tags": ["example"] }],
  "appInfo": { "bundleName": "com.example.daemon", "abilityName": "Agent" }
})";

void expect_equal(const std::string &actual, const std::string &expected) {
  if (actual != expected) throw std::runtime_error("got \"" + actual + "\", expected \"" + expected + "\"");
  std::cout << actual << '\n';
}

class Conversation {
 public:
  Conversation(const ak::Client &client, std::string_view token) : client_(client) {
    ak::AgentCallbacks callbacks;
    callbacks.on_data = [this](std::string_view text) { answer_ = text; };
    callbacks.on_close = [this](const ak::Error *cause) { answer_ = cause ? cause->what() : "closed"; };
    proxy_ = client.connect(BUNDLE, "Agent", "status", callbacks);
    proxy_.authorize(token);
  }

  /// The agent's next message, or why the connection closed.
  std::string receive_answer() {
    while (!answer_) client_.dispatch(-1);
    return *std::exchange(answer_, std::nullopt);
  }

  std::string ask_status() { return proxy_.send("status"), receive_answer(); }

 private:
  const ak::Client &client_;
  std::optional<std::string> answer_;
  ak::Proxy proxy_;
};

}  // namespace

int main() try {
  ak::ClientOptions options;
  options.poll = true;
  ak::Client client(options);
  expect_equal(Conversation(client, "a guess").receive_answer(), "The ability closed the connection. the token is wrong");

  std::optional<std::string> outcome;
  ak::Service service = client.connect_service(BUNDLE, "Service");
  service.call_async(REQUEST_ROUND_TRIP, ak::Sequence().write_long(BYTE_COUNT), [&](const ak::Error *error, ak::SequenceReader reply) {
    outcome = error ? error->what() : std::to_string(reply.read_long()) + " bytes came back";
  });

  // The reply is deferred, so the agent answers meanwhile.
  Conversation conversation(client, "example-token");
  expect_equal(conversation.ask_status(), "1: 1 cards");
  client.register_card(CARD);
  while (conversation.ask_status().find(": 2 cards") == std::string::npos) client.dispatch(10);

  while (!outcome) client.dispatch(-1);
  expect_equal(*outcome, std::to_string(BYTE_COUNT) + " bytes came back");
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
