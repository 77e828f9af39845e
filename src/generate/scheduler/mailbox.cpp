#include "generate/scheduler/mailbox.h"

#include "bitlens/error.h"

namespace bitlens {

void Mailbox::post(Update update) {
  {
    const std::lock_guard lock(mutex);
    updates.push_back(std::move(update));
  }
  has_news.notify_one();
}

void Mailbox::post_failure(const std::exception_ptr& error) {
  {
    const std::lock_guard lock(mutex);
    if (!failure) failure = error;
  }
  is_closed = true;
  has_news.notify_one();
}

void Mailbox::fail_in_child() {
  abandon(mutex);
  abandon(has_news);
  abandon(updates);
  abandon(failure);
  failure = std::make_exception_ptr(Error("these replies go to the process that asked for them"));
}

Replies::Replies(std::shared_ptr<Mailbox> mailbox) : mailbox_(std::move(mailbox)) {}

Replies::~Replies() {
  if (mailbox_) mailbox_->is_closed = true;
}

std::optional<Update> Replies::next(std::chrono::milliseconds patience) {
  Mailbox& box = *mailbox_;
  std::unique_lock lock(box.mutex);
  if (!box.has_news.wait_for(lock, patience, [&] { return box.failure || !box.updates.empty(); }))
    return std::nullopt;
  if (box.updates.empty()) std::rethrow_exception(box.failure);
  Update update = std::move(box.updates.front());
  box.updates.pop_front();
  if (update.stop_reason) --box.unfinished;
  return update;
}

bool Replies::is_done() const { return mailbox_->unfinished == 0; }

}  // namespace bitlens
