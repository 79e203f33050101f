// Debian's CAF, TBB and libstdc++ are not instrumented, so ThreadSanitizer cannot see that they
// hand a message, a task or an exception from one thread to another. These functions stand in front
// of theirs and tell it.

#include <dlfcn.h>
#include <tbb/task_arena.h>
#include <tbb/task_scheduler_observer.h>

#include <exception>
#include <mutex>

#include <caf/detail/thread_safe_actor_clock.hpp>
#include <caf/io/broker.hpp>

#include "graph/base/at_exit.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __tsan_acquire(const void* address);
extern "C" void __tsan_release(const void* address);
extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace {

namespace d1 = tbb::detail::d1;

/// The library's own function that has the caller's name.
template <typename Signature>
[[gnu::noinline]] Signature* original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

/// Gives up a reference where the sanitizer sees it. The last one is left to the library.
bool drop_unless_last(std::atomic<std::size_t>& references) {
  std::size_t seen = references;
  while (seen > 1 && !references.compare_exchange_weak(seen, seen - 1)) {
  }
  return seen > 1;
}

/// Orders the drops of exceptions, whose last owner frees what the others have read.
std::unique_lock<std::recursive_mutex> lock_exceptions() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

class HandedTask : public d1::task {
 public:
  static d1::task& of(d1::task& inner) {
    auto* const handed = new HandedTask(inner);
    __tsan_release(handed);
    return *handed;
  }

  d1::task* execute(d1::execution_data& data) override { return take()->execute(data); }
  d1::task* cancel(d1::execution_data& data) override { return take()->cancel(data); }

 private:
  explicit HandedTask(d1::task& inner) : inner_(&inner) {}

  d1::task* take() {
    __tsan_acquire(this);
    d1::task* const inner = inner_;
    delete this;
    return inner;
  }

  d1::task* inner_;
};

/// A full arena has one of its own threads do a caller's work.
class HandedCall : public d1::delegate_base {
 public:
  explicit HandedCall(d1::delegate_base& inner) : inner_(inner) {}

  bool operator()() const override {
    __tsan_acquire(this);
    const stagewise::AtExit done([this] { __tsan_release(this); });
    return inner_();
  }

 private:
  d1::delegate_base& inner_;
};

class HandedObserver : public d1::task_scheduler_observer {
 public:
  HandedObserver(d1::task_arena& arena, task_scheduler_observer& inner)
      : task_scheduler_observer(arena), inner_(inner) {}

  void on_scheduler_entry(bool is_worker) override {
    __tsan_acquire(this);
    inner_.on_scheduler_entry(is_worker);
    __tsan_release(this);
  }

  void on_scheduler_exit(bool is_worker) override {
    inner_.on_scheduler_exit(is_worker);
    __tsan_release(this);
  }

 private:
  task_scheduler_observer& inner_;
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
namespace tbb::detail::r1 {

void enqueue(d1::task& task, d1::task_arena_base* arena) {
  static auto* const next = original<void(d1::task&, d1::task_arena_base*)>();
  next(HandedTask::of(task), arena);
}

void spawn(d1::task& task, d1::task_group_context& group) {
  static auto* const next = original<void(d1::task&, d1::task_group_context&)>();
  next(HandedTask::of(task), group);
}

void execute_and_wait(d1::task& task, d1::task_group_context& group, d1::wait_context& count,
                      d1::task_group_context& waiting_group) {
  static auto* const next = original<decltype(execute_and_wait)>();
  // Tasks count themselves off in instrumented code, and this reads that count likewise.
  const stagewise::AtExit done([&count] { count.reserve(0); });
  next(task, group, count, waiting_group);
}

void execute(d1::task_arena_base& arena, d1::delegate_base& call) {
  static auto* const next = original<decltype(execute)>();
  HandedCall handed(call);
  __tsan_release(&handed);
  const stagewise::AtExit done([&handed] { __tsan_acquire(&handed); });
  next(arena, handed);
}

void observe(d1::task_scheduler_observer& observer, bool is_on) {
  static auto* const next = original<void(d1::task_scheduler_observer&, bool)>();
  if (is_on) {
    auto* const handed = new HandedObserver(*observer.my_task_arena, observer);
    observer.my_proxy = reinterpret_cast<observer_proxy*>(handed);
    __tsan_release(handed);
    next(*handed, true);
  } else if (auto* const handed =
                 reinterpret_cast<HandedObserver*>(observer.my_proxy.exchange(nullptr))) {
    next(*handed, false);
    __tsan_acquire(handed);
    delete handed;
  }
}

// Tasks are recycled among the threads, unless they come from the heap.

void* allocate(d1::small_object_pool*& pool, std::size_t bytes) {
  pool = static_cast<d1::small_object_pool*>(operator new (bytes, std::align_val_t{max_nfs_size}));
  return pool;
}

void* allocate(d1::small_object_pool*& pool, std::size_t bytes,
               const d1::execution_data& /*data*/) {
  return allocate(pool, bytes);
}

void deallocate(d1::small_object_pool& /*pool*/, void* memory, std::size_t /*bytes*/) {
  operator delete (memory, std::align_val_t{max_nfs_size});
}

void deallocate(d1::small_object_pool& pool, void* memory, std::size_t bytes,
                const d1::execution_data& /*data*/) {
  deallocate(pool, memory, bytes);
}

}  // namespace tbb::detail::r1

namespace caf {

void intrusive_ptr_release(actor_control_block* actor) {
  static auto* const next = original<void(actor_control_block*)>();
  if (!drop_unless_last(actor->strong_refs)) {
    next(actor);
  }
}

void intrusive_ptr_release_weak(actor_control_block* actor) {
  static auto* const next = original<void(actor_control_block*)>();
  if (!drop_unless_last(actor->weak_refs)) {
    next(actor);
  }
}

void ref_counted::deref() const noexcept {
  static auto* const next = original<void(const ref_counted*)>();
  if (!drop_unless_last(rc_)) {
    next(this);
  }
}

void scheduled_actor::launch(execution_unit* context, bool is_lazy, bool is_hidden) {
  static auto* const next = original<void(scheduled_actor*, execution_unit*, bool, bool)>();
  __tsan_release(this);
  next(this, context, is_lazy, is_hidden);
}

void io::abstract_broker::launch(execution_unit* context, bool is_lazy, bool is_hidden) {
  static auto* const next = original<void(abstract_broker*, execution_unit*, bool, bool)>();
  __tsan_release(this);
  next(this, context, is_lazy, is_hidden);
}

bool scheduled_actor::activate(execution_unit* context) {
  static auto* const next = original<bool(scheduled_actor*, execution_unit*)>();
  __tsan_acquire(this);
  return next(this, context);
}

void scheduled_actor::enqueue(mailbox_element_ptr message, execution_unit* context) {
  static auto* const next =
      original<void(scheduled_actor*, mailbox_element_ptr, execution_unit*)>();
  __tsan_release(message.get());
  next(this, std::move(message), context);
}

scheduled_actor::activation_result scheduled_actor::reactivate(mailbox_element& message) {
  static auto* const next = original<activation_result(scheduled_actor*, mailbox_element&)>();
  __tsan_acquire(&message);
  return next(this, message);
}

void detail::thread_safe_actor_clock::schedule_message(time_point time, strong_actor_ptr receiver,
                                                       mailbox_element_ptr message) {
  static auto* const next =
      original<void(thread_safe_actor_clock*, time_point, strong_actor_ptr, mailbox_element_ptr)>();
  __tsan_release(message.get());
  next(this, time, std::move(receiver), std::move(message));
}

/// It takes its messages where nothing can stand in front, and only passes them on or frees them.
void detail::thread_safe_actor_clock::run_dispatch_loop() {
  static auto* const next = original<void(thread_safe_actor_clock*)>();
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  next(this);
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

}  // namespace caf
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void std::exception_ptr::_M_release() noexcept {
  static auto* const next = original<void(exception_ptr*)>();
  const auto lock = lock_exceptions();
  next(this);
}

extern "C" void __cxa_end_catch() {
  static auto* const next = original<void()>();
  const auto lock = lock_exceptions();
  next();
}

/// The destructor of `std::runtime_error` as a base. Its copies share their message.
extern "C" void _ZNSt13runtime_errorD2Ev(void* error) {
  static auto* const next = original<void(void*)>();
  const auto lock = lock_exceptions();
  next(error);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
