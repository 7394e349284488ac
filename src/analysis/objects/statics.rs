//! Globals, static locals and thread-locals, at their run-time addresses.

use super::{Locator, Object, Region};
use crate::binary::{Module, RuntimeAddr, Static};

impl Locator<'_> {
    /// The statics of the traced files that are `wanted`, in the order of the source, and then the thread's own.
    pub fn statics(&self, wanted: impl Fn(&Static) -> bool) -> Vec<Object> {
        let mut found = Vec::new();
        for module in self.modules.iter().filter(|module| module.mapping.traced) {
            let Some(statics) = module.image().map(|image| image.statics()) else { continue };
            let all = statics.shared.iter().chain(&statics.thread_local).filter(|it| wanted(it));
            found.extend(all.filter_map(|it| Some((it, self.placed(module, it)?))));
        }
        found.sort_by_key(|(it, _)| (it.is_thread_local, &it.declared.file, it.declared.number));
        found.into_iter().map(|(_, object)| object).collect()
    }

    /// The static, or the thread's own thread-local, that holds `address`.
    pub(super) fn static_at(&self, address: u64) -> Option<Object> {
        let holds = |object: &Object| object.range.contains(&address);
        // A large `.bss` goes on past the file's mapping.
        let mut traced = self.modules.iter().filter(|module| module.mapping.traced);
        if let Some(module) = traced.find(|module| module.extent().is_some_and(|extent| extent.contains(&address))) {
            let (image, inside) = module.locate(RuntimeAddr(address))?;
            let shared = &image.statics().shared;
            return self
                .placed(module, shared[..shared.partition_point(|it| it.address <= inside)].last()?)
                .filter(holds);
        }
        let thread_pointer = self.thread_pointer()?;
        self.modules.iter().filter(|module| module.mapping.traced).find_map(|module| {
            let statics = module.image()?.statics();
            let block = thread_pointer.saturating_sub(statics.thread_block_bytes?)..thread_pointer;
            let mut thread_locals = statics.thread_local.iter().take_while(|_| block.contains(&address));
            thread_locals.find_map(|it| self.placed(module, it).filter(holds))
        })
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(self.machine?.segment_bases[0]).filter(|&base| base != 0)
    }

    fn placed(&self, module: &Module, it: &Static) -> Option<Object> {
        let (start, region) = if it.is_thread_local {
            let block_bytes = module.image()?.statics().thread_block_bytes?;
            let block = self.thread_pointer()?.checked_sub(block_bytes)?;
            (block.checked_add(it.address.0)?, Region::ThreadLocal(it.function.clone()))
        } else {
            (module.to_runtime(it.address).0, Region::Static(it.function.clone()))
        };
        let range = start..start.checked_add(it.ty.size)?;
        Some(Object { region, name: it.name.clone(), range, ty: Some(it.ty.clone()), start, variable: None })
    }
}
