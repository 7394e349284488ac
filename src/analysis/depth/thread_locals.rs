//! The thread-local data that libc takes from the top of each thread's stack but the first.

use super::Local;
use crate::binary::{Image, Modules};
use std::cmp::Reverse;

/// The thread-local variables of a process.
#[derive(Clone)]
pub struct ThreadLocals {
    /// What they take in each thread.
    pub bytes: u64,
    /// The largest of them.
    pub variables: Vec<Local>,
}

impl ThreadLocals {
    /// Those of `modules`, if they take a good part of the `base_bytes` above a thread's first frame.
    pub(super) fn within(base_bytes: u64, modules: &Modules) -> Option<Self> {
        /// libc's own data takes about a page.
        const MIN_BYTES: u64 = 8 << 10;
        const LISTED: usize = 5;
        if base_bytes < MIN_BYTES {
            return None;
        }
        // A library that is loaded later has its data on the heap, so only what fits is counted.
        let mut images: Vec<_> = modules.iter().filter_map(|it| Some((it.mapping.traced, it.image()?))).collect();
        images.sort_by_key(|(is_traced, _)| !is_traced);
        let (mut bytes, mut variables) = (0, Vec::new());
        for (_, image) in images {
            let block = image.thread_block_bytes().unwrap_or(0);
            if block <= base_bytes - bytes {
                bytes += block;
                variables.extend((block >= MIN_BYTES / 2).then(|| variables_of(image, block)).into_iter().flatten());
            }
        }
        variables.sort_by_key(|variable| Reverse(variable.bytes));
        variables.truncate(LISTED);
        (bytes >= base_bytes / 2).then_some(Self { bytes, variables })
    }
}

/// Without debug info, the whole block of `bytes` goes by its file's name.
fn variables_of(image: &Image, bytes: u64) -> Vec<Local> {
    let described = image.statics().thread_local.iter().map(|it| Local {
        declaration: it.ty.declare(&it.name),
        bytes: it.ty.size,
        line: Some(it.declared.clone()),
        ..Local::default()
    });
    let described: Vec<_> = described.collect();
    let file = image.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if described.is_empty() { vec![Local { declaration: file, bytes, ..Local::default() }] } else { described }
}
