//! stacklens
