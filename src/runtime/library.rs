//! The C library, as code from LLVM calls it.

/// The functions that LLVM recognizes, and so calls without a statepoint. Those that start with
/// an underscore are left out, and so are the variants that [`SUFFIXES`] make.
const RECOGNIZED: &str = "\
    abs access acos acosh aligned_alloc asin asinh atan atan2 atanh atof atoi atol bcmp bcopy bzero \
    cabs calloc cbrt ceil chmod chown clearerr closedir copysign cos cosh ctermid erf exec execle \
    execlp execv execve execvp execvpe exp exp10 exp2 expm1 fabs fclose fdim fdopen feof ferror \
    fflush ffs fgetc fgetpos fgets fileno flockfile floor fma fmax fmin fmod fopen fork fprintf fputc \
    fputs fread free frexp fscanf fseek fseeko fsetpos fstat fstatvfs ftell ftello ftrylockfile \
    funlockfile fwrite getc getchar getenv getitimer getlogin_r getpwnam gets gettimeofday htonl \
    htons hypot ilogb isascii isdigit labs lchown ldexp llabs log log10 log1p log2 logb lstat malloc \
    memalign memccpy memchr memcmp memcpy memmove mempcpy memrchr memset mkdir mktime modf nearbyint \
    ntohl ntohs open opendir pclose perror popen posix_memalign pow pread printf putc putchar puts \
    pwrite qsort read readlink realloc realpath remainder remove remquo rename rewind rint rmdir \
    round roundeven scalbn scanf setbuf setitimer setvbuf sin sincos sinh snprintf sprintf sqrt \
    sscanf stat statvfs stpcpy stpncpy strcasecmp strcat strchr strcmp strcoll strcpy strcspn strdup \
    strlcat strlcpy strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn \
    strstr strtod strtof strtok strtok_r strtol strtold strtoul strxfrm system tan tanh tgamma times \
    tmpfile toascii trunc uname ungetc unlink unsetenv utime utimes valloc vfprintf vfscanf vprintf \
    vscanf vsnprintf vsprintf vsscanf wcslen write";

const SUFFIXES: [&str; 6] = ["", "f", "l", "ll", "64", "_unlocked"];

/// Compiler support, and C++'s `new` and `delete`.
const RESERVED_PREFIXES: [&str; 5] = ["__", "_IO_", "_Unwind_", "_Zn", "_Zd"];

const NEVER_RETURN: &str = "\
    abort exit _exit _Exit quick_exit longjmp siglongjmp pthread_exit __assert_fail __stack_chk_fail \
    __cxa_throw __cxa_rethrow _Unwind_Resume _ZSt9terminatev __llvm_deoptimize";

/// Whether a call of this function needs no statepoint.
pub fn never_collects(name: &str) -> bool {
    let is_recognized = |stem: &str| RECOGNIZED.split(' ').any(|known| known == stem);
    RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix)).any(is_recognized)
        || never_returns(name)
}

/// Whether control never returns from this function to the instruction after the call.
pub fn never_returns(name: &str) -> bool {
    NEVER_RETURN.split(' ').any(|known| known == name)
}
