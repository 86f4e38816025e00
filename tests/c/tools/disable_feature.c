/* disable_feature namespaces|landlock PROGRAM...: runs a program as on a machine that lacks the feature. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define JUMP(test, value, yes, no) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, yes, no)

int main(int argc, char **argv) {
  struct sock_filter namespaces[] = {
      LOAD(nr),      JUMP(BPF_JEQ, SYS_clone, 1, 0),      JUMP(BPF_JEQ, SYS_unshare, 0, 3),
      LOAD(args[0]), JUMP(BPF_JSET, CLONE_NEWUSER, 0, 1), FAIL(EPERM),
      ALLOW,
  };
  struct sock_filter landlock[] = {LOAD(nr), JUMP(BPF_JEQ, SYS_landlock_create_ruleset, 0, 1), FAIL(ENOSYS), ALLOW};
  if (argc < 3) return 2;
  struct sock_fprog program = {sizeof namespaces / sizeof *namespaces, namespaces};
  if (strcmp(argv[1], "landlock") == 0) program = (struct sock_fprog){sizeof landlock / sizeof *landlock, landlock};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) {
    execvp(argv[2], argv + 2);
  }
  perror("bar");
  return 1;
}
