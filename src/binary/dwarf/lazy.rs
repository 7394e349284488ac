//! Types that are lowered when they are first asked for, since types refer to each other in cycles and few are shown.

use super::{DebugInfo, DieRef, types::unaliased};
use crate::binary::Type;
use std::{
    cell::OnceCell,
    fmt,
    rc::{Rc, Weak},
};

/// A type that another leads to. The default is `void`.
#[derive(Clone, Default)]
pub struct LazyType {
    debug: Weak<DebugInfo>,
    at: Option<DieRef>,
    /// The debug info's cache owns it.
    lowered: OnceCell<Weak<Type>>,
    /// One that the debug info does not describe.
    given: Option<Rc<Type>>,
}

impl LazyType {
    pub(super) fn new(debug: &DebugInfo, at: Option<DieRef>) -> Self {
        Self { debug: debug.this.clone(), at, ..Self::default() }
    }

    pub(super) fn of(ty: Rc<Type>) -> Self {
        Self { given: Some(ty), ..Self::default() }
    }

    /// None stands for `void`.
    pub fn get(&self) -> Option<Rc<Type>> {
        let lower = || {
            let (debug, at) = self.debug.upgrade().zip(self.at)?;
            unaliased(debug.die(at)).map(|_| Rc::downgrade(&debug.ty(at)))
        };
        self.given.clone().or_else(|| self.lowered.get_or_init(|| lower().unwrap_or_default()).upgrade())
    }
}

impl fmt::Debug for LazyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.at.fmt(f)
    }
}
