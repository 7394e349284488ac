//! What the usual functions of the C and C++ libraries take and give, which no debug info says.

mod format;
pub mod system_calls;

pub use format::{Conversion, Format};

use crate::binary::register::{ARGUMENTS, Register};

/// What a function does with an integer or pointer argument. The log has a library's writes, but not its reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentUse {
    /// It is no pointer, or is not followed.
    Plain,
    /// It may read or write there, or nothing at all.
    Touches,
    /// It reads the first byte at least.
    Reads,
    /// It reads up to the NUL.
    String,
    /// It writes there, and nowhere else in any frame.
    Writes,
    /// It reads a string, and writes at its end.
    Appends,
    /// `scanf` writes a string there.
    Scans,
    /// A format, whose arguments follow.
    Format(Format),
}

/// What a function gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    Nothing,
    /// Or a pointer.
    Integer,
    Float,
    /// It does not return.
    Never,
}

/// What a caller may count on in a library function, and must give it.
#[derive(Clone, Copy, Debug)]
pub struct Contract {
    /// The integer and pointer arguments that it always takes.
    pub integers: &'static [ArgumentUse],
    /// How many floating-point arguments it takes.
    floats: u8,
    pub gives: Gives,
}

impl Contract {
    /// The contract of the library function of this demangled name, if it is a usual one.
    pub fn of(name: &str) -> Option<Self> {
        use {ArgumentUse::*, Gives::*};
        const PRINT: ArgumentUse = Format(format::Format::Print);
        const SCAN: ArgumentUse = Format(format::Format::Scan);
        let maths = |floats| Some(Self { integers: &[], floats, gives: Float });

        let (integers, gives): (&[_], _) = match name_in_source(name).trim_start_matches('_') {
            // Strings and memory.
            "strlen" | "strdup" => (&[String], Integer),
            "strrchr" => (&[String, Plain], Integer),
            "strchr" => (&[Reads, Plain], Integer),
            "strnlen" => (&[Plain, Plain], Integer),
            "strcpy" | "stpcpy" | "strcpy_chk" => (&[Writes, String], Integer),
            "strcat" | "strcat_chk" => (&[Appends, String], Integer),
            "strncat" => (&[Appends, Touches, Plain], Integer),
            "strncpy" | "memcpy" | "memmove" | "mempcpy" => (&[Writes, Touches, Plain], Integer),
            "strcmp" | "strcasecmp" => (&[Reads, Reads], Integer),
            "strncmp" | "memcmp" => (&[Touches, Touches, Plain], Integer),
            "strstr" | "strtok" | "strspn" | "strcspn" => (&[Touches, Touches], Integer),
            "memchr" => (&[Touches, Plain, Plain], Integer),
            "memset" => (&[Writes, Plain, Plain], Integer),
            "bzero" => (&[Writes, Plain], Nothing),
            "toupper" | "tolower" | "isalpha" | "isdigit" | "isalnum" | "isspace" | "isupper" | "islower"
            | "ispunct" => (&[Plain], Integer),

            // Numbers.
            "atoi" | "atol" | "atoll" => (&[Reads], Integer),
            "atof" => (&[Reads], Float),
            "strtol" | "strtoul" | "strtoll" | "strtoull" => (&[Reads, Plain, Plain], Integer),
            "strtod" | "strtof" => (&[Reads, Plain], Float),
            "abs" | "labs" | "llabs" => (&[Plain], Integer),
            "rand" | "random" => (&[], Integer),
            "srand" | "srandom" => (&[Plain], Nothing),
            "sqrt" | "sin" | "cos" | "tan" | "asin" | "acos" | "atan" | "exp" | "log" | "log2" | "log10" | "fabs"
            | "floor" | "ceil" | "round" | "sqrtf" | "sinf" | "cosf" | "expf" | "logf" => return maths(1),
            "pow" | "fmod" | "atan2" | "hypot" | "fmin" | "fmax" | "powf" => return maths(2),

            // The heap, with C++'s `new` and `delete`, and arrays.
            "malloc" | "operator new" | "operator new[]" => (&[Plain], Integer),
            "calloc" => (&[Plain, Plain], Integer),
            "realloc" => (&[Touches, Plain], Integer),
            "free" => (&[Touches], Nothing),
            "operator delete" | "operator delete[]" => (&[Plain], Nothing),
            "qsort" => (&[Touches, Plain, Plain, Plain], Nothing),
            "bsearch" => (&[Plain; 5], Integer),

            // Formats.
            "printf" => (&[PRINT], Integer),
            "fprintf" | "dprintf" | "asprintf" | "printf_chk" => (&[Plain, PRINT], Integer),
            "fprintf_chk" => (&[Plain, Plain, PRINT], Integer),
            "sprintf" => (&[Writes, PRINT], Integer),
            "snprintf" => (&[Writes, Plain, PRINT], Integer),
            "sprintf_chk" => (&[Writes, Plain, Plain, PRINT], Integer),
            "vsprintf" => (&[Writes, Plain, Plain], Integer),
            "vsnprintf" | "strftime" => (&[Writes, Plain, Plain, Plain], Integer),
            "scanf" => (&[SCAN], Integer),
            "fscanf" => (&[Plain, SCAN], Integer),
            "sscanf" => (&[Reads, SCAN], Integer),

            // Streams.
            "getchar" => (&[], Integer),
            "putchar" | "fflush" | "fclose" | "fgetc" | "getc" | "feof" => (&[Plain], Integer),
            "perror" | "rewind" => (&[Plain], Nothing),
            "fputc" | "putc" | "ungetc" => (&[Plain, Plain], Integer),
            "getline" | "fseek" => (&[Plain; 3], Integer),
            "puts" => (&[String], Integer),
            "fputs" => (&[String, Plain], Integer),
            "gets" => (&[Writes], Integer),
            "fgets" => (&[Writes, Plain, Plain], Integer),
            "fopen" => (&[Reads, Plain], Integer),
            "fread" => (&[Writes, Plain, Plain, Plain], Integer),
            "fwrite" => (&[Touches, Plain, Plain, Plain], Integer),
            // `stream << text` and `stream >> text`, for a `char` pointer.
            "std::operator<< <std::char_traits<char>>" => (&[Plain, String], Integer),
            "std::operator>><char, std::char_traits<char>>" => (&[Plain, Scans], Integer),

            // The system.
            "clock" | "getpid" | "fork" | "errno_location" => (&[], Integer),
            "time" | "getenv" | "close" | "sleep" | "usleep" => (&[Plain], Integer),
            "open" | "signal" => (&[Plain, Plain], Integer),
            "system" => (&[String], Integer),
            "pthread_mutex_lock" => (&[Touches], Integer),
            "getcwd" => (&[Writes, Plain], Integer),
            "read" | "readlink" => (&[Plain, Writes, Plain], Integer),
            "pread" | "pread64" | "recv" => (&[Plain, Writes, Plain, Plain], Integer),
            "write" => (&[Plain, Touches, Plain], Integer),
            "send" => (&[Plain, Touches, Plain, Plain], Integer),

            // Ways out.
            "exit" | "Exit" | "quick_exit" | "pthread_exit" | "thrd_exit" => (&[Plain], Never),
            "longjmp" | "siglongjmp" | "longjmp_chk" => (&[Plain, Plain], Never),
            "abort" | "err" | "errx" | "verr" | "verrx" | "assert_fail" | "stack_chk_fail" | "cxa_throw"
            | "cxa_rethrow" | "Unwind_Resume" => (&[], Never),
            _ => return None,
        };
        Some(Self { integers, floats: 0, gives })
    }

    /// The registers that it always reads.
    pub fn registers(self) -> impl Iterator<Item = Register> {
        ARGUMENTS.into_iter().take(self.integers.len()).chain((0..self.floats).map(Register::xmm))
    }

    /// The kind of format that its last named argument is, if it is one.
    pub fn format(self) -> Option<Format> {
        match self.integers.last()? {
            ArgumentUse::Format(format) => Some(*format),
            _ => None,
        }
    }
}

/// glibc's headers redirect `scanf` and the like to a version for each standard.
pub fn name_in_source(symbol: &str) -> &str {
    ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| symbol.strip_prefix(prefix)).unwrap_or(symbol)
}
