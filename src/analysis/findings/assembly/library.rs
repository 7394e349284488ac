//! What the C library's usual functions and Linux's usual system calls take and give. No debug info says.

use nix::libc;

/// What a function gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    Nothing,
    Integer,
    Float,
    /// It does not return.
    Never,
}

/// What may follow a function's named arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    None,
    /// What the last named one, a format for `printf`, asks for.
    Printed,
    /// The same for `scanf`.
    Scanned,
    Unknown,
}

/// How many integer and floating-point arguments a function names, what follows them, and its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prototype(pub u8, pub u8, pub Rest, pub Gives);

const PROTOTYPES: &[(Prototype, &str)] = &[
    (Prototype(0, 0, Rest::None, Gives::Integer), "getchar rand random clock getpid fork errno_location"),
    (
        Prototype(1, 0, Rest::None, Gives::Integer),
        "puts putchar strlen strdup atoi atol atoll abs labs llabs malloc time getenv gets fflush fclose fgetc getc \
         feof close sleep usleep system toupper tolower isalpha isdigit isalnum isspace isupper islower ispunct",
    ),
    (
        Prototype(2, 0, Rest::None, Gives::Integer),
        "fputs fputc putc ungetc fopen strcpy strcat strcmp strcasecmp strchr strrchr strstr strtok strnlen strspn \
         strcspn calloc realloc open signal",
    ),
    (
        Prototype(3, 0, Rest::None, Gives::Integer),
        "memcpy memmove memset memcmp memchr strncpy strncat strncmp strtol strtoul strtoll strtoull fgets getline \
         fseek read write",
    ),
    (Prototype(4, 0, Rest::None, Gives::Integer), "fread fwrite"),
    (Prototype(5, 0, Rest::None, Gives::Integer), "bsearch"),
    (Prototype(1, 0, Rest::None, Gives::Nothing), "free srand srandom perror rewind"),
    (Prototype(4, 0, Rest::None, Gives::Nothing), "qsort"),
    (Prototype(1, 0, Rest::None, Gives::Float), "atof"),
    (Prototype(2, 0, Rest::None, Gives::Float), "strtod strtof"),
    (
        Prototype(0, 1, Rest::None, Gives::Float),
        "sqrt sin cos tan asin acos atan exp log log2 log10 fabs floor ceil round sqrtf sinf cosf expf logf",
    ),
    (Prototype(0, 2, Rest::None, Gives::Float), "pow fmod atan2 hypot fmin fmax powf"),
    (Prototype(1, 0, Rest::Printed, Gives::Integer), "printf"),
    (Prototype(2, 0, Rest::Printed, Gives::Integer), "fprintf sprintf dprintf asprintf printf_chk"),
    (Prototype(3, 0, Rest::Printed, Gives::Integer), "snprintf fprintf_chk"),
    (Prototype(1, 0, Rest::Scanned, Gives::Integer), "scanf"),
    (Prototype(2, 0, Rest::Scanned, Gives::Integer), "fscanf sscanf"),
    (Prototype(1, 0, Rest::None, Gives::Never), "exit Exit quick_exit pthread_exit"),
    (Prototype(2, 0, Rest::None, Gives::Never), "longjmp siglongjmp"),
    (Prototype(0, 0, Rest::None, Gives::Never), "abort err errx assert_fail stack_chk_fail cxa_throw Unwind_Resume"),
];

impl Prototype {
    /// The prototype of the library function of this name, if it is a usual one.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.trim_start_matches('_');
        PROTOTYPES.iter().find(|(_, names)| names.split_whitespace().any(|it| it == name)).map(|(it, _)| *it)
    }
}

/// How many integer and floating-point arguments a format asks for. One that numbers them is taken to ask for none.
pub fn conversions(format: &[u8], rest: Rest) -> (usize, usize) {
    let (mut integers, mut floats) = (0, 0);
    let mut letters = format.iter().copied().take_while(|&letter| letter != 0);
    while letters.any(|letter| letter == b'%') {
        let (mut stars, mut is_long_double) = (0, false);
        let conversion = letters.find(|&letter| {
            stars += usize::from(letter == b'*');
            is_long_double |= letter == b'L';
            !b"0123456789.*#-+ 'hlLqjzt".contains(&letter)
        });
        match (conversion, rest) {
            (Some(b'$'), _) => return (0, 0),
            (None | Some(b'%'), _) => {}
            (_, Rest::Scanned) => integers += usize::from(stars == 0),
            (Some(letter), _) => {
                integers += stars + usize::from(b"diouxXcspn".contains(&letter));
                floats += usize::from(b"aAeEfFgG".contains(&letter) && !is_long_double);
            }
        }
    }
    (integers, floats)
}

/// How many arguments the system call of this number is known to take.
pub fn system_call_arguments(number: u64) -> usize {
    match number as i64 {
        libc::SYS_mmap => 6,
        libc::SYS_read | libc::SYS_write | libc::SYS_lseek | libc::SYS_execve | libc::SYS_getrandom => 3,
        libc::SYS_open | libc::SYS_munmap | libc::SYS_nanosleep | libc::SYS_clock_gettime | libc::SYS_kill => 2,
        libc::SYS_close | libc::SYS_brk | libc::SYS_exit | libc::SYS_exit_group => 1,
        _ => 0,
    }
}

/// Whether a program may count on the system call of this number not to return.
pub fn may_end_thread(number: u64) -> bool {
    use libc::{SYS_execve, SYS_exit, SYS_exit_group, SYS_kill, SYS_pause, SYS_rt_sigreturn, SYS_tgkill};
    [SYS_exit, SYS_exit_group, SYS_execve, SYS_rt_sigreturn, SYS_kill, SYS_tgkill, SYS_pause].contains(&(number as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_tells_its_arguments() {
        assert_eq!(conversions(b"%d%% of %-*.*f, %lu, %Lf %m\0%d", Rest::Printed), (4, 1));
        assert_eq!(conversions(b"%lf %*d %10s", Rest::Scanned), (2, 0));
        assert_eq!(conversions(b"%2$f %1$d", Rest::Printed), (0, 0));
    }
}
