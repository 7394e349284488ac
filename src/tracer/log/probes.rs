//! The probes that the translation of each address must have.

use crate::{
    binary::{Function, Image, Module, Modules, RuntimeAddr, register::Register},
    code::Code,
    run::{Detail, Probe, Role},
    tracer::plan::{self, Plan, PlannedProbe, RESULT_REGISTERS},
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Gives new probes their numbers, and keeps them until they are reported.
pub struct Numbering<'a> {
    pub next: &'a mut u32,
    pub new: Vec<Probe>,
}

impl Numbering<'_> {
    pub fn add(&mut self, probe: Probe) -> u32 {
        self.new.push(probe);
        std::mem::replace(self.next, *self.next + 1)
    }
}

/// A probe and its number. It belongs to the instruction `at`, and fires after that if its own address is another.
#[derive(Clone)]
pub struct Site {
    pub at: u64,
    pub number: u32,
    pub probe: Probe,
}

/// A function that has probes.
#[derive(Clone)]
pub struct Probed {
    pub entry: u64,
    pub traced: bool,
    /// In the order in which they fire.
    sites: Vec<Site>,
    /// A bit for each xmm register that it names.
    pub xmm: u16,
    /// It has a variable-length array, or calls `alloca`.
    pub allocates: bool,
    /// It keeps its frame's address in rbp.
    pub frame_pointer: bool,
    /// See [`Code::canary_store_end`].
    pub canary_store_end: Option<u64>,
    /// The last four are filled in, and it has its marks. That waits until it first runs.
    is_studied: bool,
}

#[derive(Clone)]
pub struct Probes {
    detail: Detail,
    pub modules: Modules,
    /// By entry.
    functions: FxHashMap<u64, Rc<Probed>>,
    /// The probes of return addresses that no plan foresaw.
    watched: FxHashMap<u64, Site>,
}

fn site(module: &Module, planned: PlannedProbe, numbering: &mut Numbering<'_>) -> Site {
    let (at, probe) = (module.to_runtime(planned.instruction).0, planned.load(module));
    Site { at, number: numbering.add(probe.clone()), probe }
}

impl Probed {
    fn sites_at(&self, address: u64) -> &[Site] {
        let rest = &self.sites[self.sites.partition_point(|site| site.at < address)..];
        &rest[..rest.partition_point(|site| site.at == address)]
    }

    fn study(
        &mut self,
        module: &Module,
        image: &Image,
        function: &Function,
        detail: Detail,
        numbering: &mut Numbering<'_>,
    ) {
        let code = Code::of(function, image);
        self.sites
            .extend(plan::marks(image, function, &code, detail).into_iter().map(|mark| site(module, mark, numbering)));
        self.sites.sort_by_key(|site| (site.at, site.probe.address, plan::rank(&site.probe.role)));
        for instruction in &code.instructions {
            let named = (0..instruction.op_count())
                .filter_map(|operand| Register::from_operand(instruction.op_register(operand)));
            named.filter(|register| register.is_xmm()).for_each(|xmm| self.xmm |= 1 << xmm.encoding());
        }
        self.allocates = code.footprint().allocates
            || function.body(image).variables.iter().any(|variable| variable.ty.is_variable_length());
        self.frame_pointer = code.prologue().rbp.is_some();
        self.canary_store_end = code.canary_store_end().map(|end| module.to_runtime(end).0);
        self.is_studied = true;
    }
}

impl Probes {
    pub fn new(detail: Detail) -> Self {
        Self { detail, modules: Modules::default(), functions: FxHashMap::default(), watched: FxHashMap::default() }
    }

    pub fn set_modules(&mut self, modules: &Modules) {
        let is_gone = |old: &&Rc<Module>| modules.iter().all(|new| new.mapping.range.start != old.mapping.range.start);
        for gone in self.modules.iter().filter(is_gone) {
            self.functions.retain(|entry, _| !gone.mapping.range.contains(entry));
            self.watched.retain(|address, _| !gone.mapping.range.contains(address));
        }
        self.modules = modules.clone();
    }

    /// Adds a file's plan, and gives the entries of its traced functions.
    pub fn add(&mut self, module: &Module, plan: Plan, numbering: &mut Numbering<'_>) -> Vec<u64> {
        let mut entries = Vec::new();
        for planned in plan.functions.into_iter().filter(|planned| !planned.probes.is_empty()) {
            let (entry, traced) = (module.to_runtime(planned.entry).0, planned.traced);
            let sites = planned.probes.into_iter().map(|probe| site(module, probe, numbering)).collect();
            let probed = Probed {
                entry,
                traced,
                sites,
                xmm: 0,
                allocates: false,
                frame_pointer: false,
                canary_store_end: None,
                is_studied: !traced,
            };
            self.functions.insert(entry, probed.into());
            entries.extend(traced.then_some(entry));
        }
        entries
    }

    fn entry_of(&self, address: u64) -> Option<u64> {
        let module = self.modules.traced_at(RuntimeAddr(address))?;
        let (image, inside) = module.locate(RuntimeAddr(address))?;
        Some(module.to_runtime(image.function_at(inside)?.entry).0)
    }

    fn probed(&self, address: u64) -> Option<&Rc<Probed>> {
        self.functions.get(&self.entry_of(address)?)
    }

    pub fn is_traced(&self, address: u64) -> bool {
        self.probed(address).is_some_and(|function| function.traced)
    }

    /// Whether a `call` in a known file ends at `address`.
    pub fn follows_call(&self, address: u64) -> bool {
        self.modules.locate(RuntimeAddr(address)).is_some_and(|(image, address)| image.follows_call(address))
    }

    /// The function that holds `address`, ready to be translated.
    pub fn function(&mut self, address: u64, numbering: &mut Numbering<'_>) -> Option<Rc<Probed>> {
        let probed = self.functions.get_mut(&self.entry_of(address)?)?;
        if !probed.is_studied {
            let module = self.modules.traced_at(RuntimeAddr(address))?;
            let (image, inside) = module.locate(RuntimeAddr(address))?;
            Rc::make_mut(probed).study(module, image, image.function_at(inside)?, self.detail, numbering);
        }
        Some(probed.clone())
    }

    /// The probes of the instruction at `address`, which is in `function` if in any.
    pub fn sites<'a>(&'a self, function: Option<&'a Probed>, address: u64) -> impl Iterator<Item = &'a Site> + Clone {
        self.watched.get(&address).into_iter().chain(function.map_or(&[][..], |function| function.sites_at(address)))
    }

    /// Gives a return address a probe, and says whether that is new.
    pub fn watch_return(&mut self, address: u64, numbering: &mut Numbering<'_>) -> bool {
        let has_one =
            self.sites(self.probed(address).map(|it| &**it), address).any(|site| site.probe.role == Role::Resume);
        let is_new = !has_one && self.follows_call(address);
        if is_new {
            let probe = Probe { address: RuntimeAddr(address), role: Role::Resume, sources: RESULT_REGISTERS.into() };
            self.watched.insert(address, Site { at: address, number: numbering.add(probe.clone()), probe });
        }
        is_new
    }

    pub fn watched_returns(&self) -> Vec<u64> {
        self.watched.keys().copied().collect()
    }
}
