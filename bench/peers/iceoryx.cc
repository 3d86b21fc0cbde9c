// iceoryx publish/subscribe: zero-copy, lossless, with a RouDi daemon of our own.
#include <fcntl.h>
#include <sys/mount.h>

#include <fstream>
#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/popo/wait_set.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <optional>

#include "queue.h"

using namespace iox;

template <class M>
struct Iceoryx {
  std::string topic = uniqueName();
  std::optional<popo::UntypedPublisher> publisher;
  std::optional<popo::UntypedSubscriber> subscriber;
  std::optional<popo::WaitSet<>> waitSet;

  void attach(bool producer) {
    runtime::PoshRuntime::initRuntime({cxx::TruncateToCapacity, "peers-" + std::to_string(getpid())});
    capro::ServiceDescription service("peers", "topic", {cxx::TruncateToCapacity, topic});
    if (producer) {
      popo::PublisherOptions options;
      options.subscriberTooSlowPolicy = popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER;
      publisher.emplace(service, options);
      return;
    }
    popo::SubscriberOptions options;  // the default capacity is the maximum, 256
    options.queueFullPolicy = popo::QueueFullPolicy::BLOCK_PRODUCER;
    subscriber.emplace(service, options);
    while (subscriber->getSubscriptionState() != SubscribeState::SUBSCRIBED) usleep(1000);
    if (workload.ends_with("-blocking"))  // a wait set costs the publisher a wake-up per message
      check(!waitSet.emplace().attachState(*subscriber, popo::SubscriberState::HAS_DATA).has_error(), "attachState");
  }
  bool produce(auto fill) {
    auto chunk = publisher->loan(sizeof(M));
    if (chunk.has_error()) return false;
    fill(*static_cast<M*>(chunk.value()));
    publisher->publish(chunk.value());
    return true;
  }
  bool consume(auto read) {
    auto chunk = subscriber->take();
    if (chunk.has_error()) return false;
    read(*static_cast<const M*>(chunk.value()));
    subscriber->release(chunk.value());
    return true;
  }
  void send(u64 value) {
    retry([&] { return produce([&](M& m) { m.fill(value); }); });
  }
  Got receive() {
    Got got;
    auto attempt = [&] { return consume([&](const M& m) { got = {m.word[0], m.sum()}; }); };
    if (!waitSet) retry(attempt);
    else
      while (!attempt()) waitSet->wait();
    return got;
  }
};

// One publisher, and subscribers that each read every message whole.
void fanOut(int subscribers) {
  using M = Message<64>;
  Iceoryx<M> q;
  Shared<Team> team;
  Shared<std::atomic<int>> attached;
  double seconds = team->processes(1 + subscribers, [&](int i) {
    q.attach(i == 0);
    for (++*attached; *attached <= subscribers;) usleep(1000);
    for (unsigned n = 0; n < 2 * kCapacity; n++)
      if (i == 0) q.send(1);
      else q.receive();
    team->start();
    u64 n = 0, sum = 0;
    if (i == 0) {
      for (; team->more(); n++) q.send(valueOf(0, n)), sum += M::sumOf(valueOf(0, n));
      q.send(0);
      team->finish(i, n, n * subscribers, sum * subscribers);
    } else {
      for (Got got; (got = q.receive()).value; n++) sum += got.sum;
      team->finish(i, 0, -n, -sum);
    }
  });
  reportStream(*team, seconds);
}

// iceoryx has fixed names in /tmp and /dev/shm. Private, empty copies of both keep this run away
// from any other RouDi, and vanish with the last process. Needs CAP_SYS_ADMIN.
void startRouDi() {
  check(unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "no private mount namespace");
  for (auto dir : {"/tmp", "/dev/shm"}) check(mount("peers", dir, "tmpfs", 0, nullptr) == 0, "mount");
  std::ofstream("/tmp/roudi.toml") << "[general]\nversion = 1\n[[segment]]\n"
                                      "[[segment.mempool]]\nsize = 64\ncount = 1024\n";
  spawn([] {
    int null = open("/dev/null", O_WRONLY);
    dup2(null, STDOUT_FILENO), dup2(null, STDERR_FILENO);
    execlp("iox-roudi", "iox-roudi", "-c", "/tmp/roudi.toml", "-m", "off", nullptr);
  });
  for (double deadline = now() + kGraceSeconds; access("/tmp/roudi", F_OK) != 0; usleep(1000))
    check(now() < deadline, "RouDi did not start");
}

int main(int argc, char** argv) {
  parseArgs(argc, argv);
  if (peer != "iceoryx" || !workload.starts_with("topic3")) unsupported();
  log::LogManager::GetLogManager().SetDefaultLogLevel(log::LogLevel::kError, log::LogLevelOutput::kHideLogLevel);
  startRouDi();
  fanOut(3);
}
