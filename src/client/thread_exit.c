/* The part of thread_exit.rs that needs setjmp, which Rust does not support. */
#include <pthread.h>
#include <stdbool.h>

#if !__GLIBC_PREREQ(2, 33)
#define __sigsetjmp_cancel(buffer, saves_mask) __sigsetjmp((struct __jmp_buf_tag *)(void *)(buffer), saves_mask)
#endif

/* Returns false if the thread began to exit inside `function`. This is what pthread_cleanup_push() expands to,
 * except that it does not go on unwinding. */
bool abilitykit_call_intercepting_exit(void (*function)(void *), void *argument) {
  __pthread_unwind_buf_t buffer;
  if (__sigsetjmp_cancel(buffer.__cancel_jmp_buf, 0)) {
    __pthread_unregister_cancel(&buffer);
    return false;
  }
  __pthread_register_cancel(&buffer);
  function(argument);
  __pthread_unregister_cancel(&buffer);
  return true;
}

/* Unlike pthread_exit(), this keeps the value that pthread_join() reports. */
void abilitykit_resume_exit(void) {
  __pthread_unwind_buf_t buffer;
  /* Registering records the caller's innermost cleanup handler in `buffer`. */
  __pthread_register_cancel(&buffer);
  __pthread_unregister_cancel(&buffer);
  __pthread_unwind_next(&buffer);
}
