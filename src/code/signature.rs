//! Works out a function's [`Signature`].
//!
//! DWARF's locations are wrong at the entry of unoptimised code, and the ABI is wrong for a function whose compiler saw
//! all its callers. gcc does not even say which convention a function has. So each convention that may apply is
//! tested against DWARF and the function's own code, and what neither settles is unavailable.

use super::{
    Code,
    arguments::{ArgumentEvidence, forget_reassigned},
};
use crate::binary::{
    Function, Image, Kind, Language, Parameter, Place, Prototype, Signature, Source, Variable, Why,
    abi::{self, Assignment, Convention, WideIntegers},
    register::{ARGUMENTS, RAX, RCX, RDI, RDX, RSI, Register},
};

impl Function {
    /// Its arguments and result, and where the machine has them.
    pub fn signature(&self, image: &Image) -> &Signature {
        self.signature.get().map_or_else(|| self.signature_from(&Code::of(self, image), image), Box::as_ref)
    }

    /// Like [`Function::signature`], for a caller that has the function's `code` already.
    pub fn signature_from(&self, code: &Code, image: &Image) -> &Signature {
        let infer = || code.infer_signature(self, image).unwrap_or_else(|| code.untyped_signature(self, image));
        self.signature.get_or_init(|| infer().into())
    }

    /// Whether a compiler or a linker may have seen all its callers. Link-time optimisation rewrites even code that
    /// clang compiled without optimisation.
    pub fn may_be_rewritten(&self, image: &Image) -> bool {
        let is_clang = self.compiler.is_llvm() && self.compiler.language != Language::Rust;
        self.private_abi || is_clang && image.symbol_at(self.entry).is_none_or(|symbol| symbol.local)
    }
}

impl Code {
    fn infer_signature(&self, function: &Function, image: &Image) -> Option<Signature> {
        let prototype = self.prototype.as_ref()?;
        let (llvm, rust) = (function.compiler.is_llvm(), function.compiler.language == Language::Rust);
        let evidence = ArgumentEvidence::new(function, self, prototype);
        let types: Vec<_> = prototype.parameters.iter().map(|parameter| &*parameter.ty).collect();
        let (conventions, foreign_order) = conventions(function, prototype);
        let assign = |convention: &Convention| convention.assign(&types, prototype.result.as_deref());
        let candidates: Vec<_> = conventions.iter().map(assign).collect();
        let mut plausible = evidence.plausible(&candidates);
        // The debug info seldom refutes a larger number of captures.
        plausible.truncate(if rust { 1 } else { usize::MAX });
        let likeliest = plausible.first().copied().unwrap_or(&candidates[0]);

        let is_rewritten = function.private_abi || prototype.convention == Some(gimli::DW_CC_nocall);
        let promoted = prototype.unprototyped && types.iter().any(|ty| matches!(ty.kind, Kind::Float) && ty.size == 4);
        let is_foreign = rust && function.optimised || foreign_order.is_some();
        let is_private = is_foreign || is_rewritten || promoted;
        let is_refuted = !is_private && plausible.is_empty();
        let follows_abi = !is_private && !is_refuted;

        let parameter = |(index, variable): (usize, &Variable)| {
            let by_abi = &likeliest.arguments[index];
            let is_agreed = follows_abi && plausible.iter().all(|other| other.arguments[index] == *by_abi);
            let place = if is_agreed { by_abi.clone() } else { evidence.place(index, by_abi, is_refuted) };
            let place = if is_private && llvm { place } else { evidence.filled_part(index, place) };
            Parameter { name: variable.name.clone(), ty: variable.ty.clone(), place }
        };
        let mut parameters: Vec<_> = prototype.parameters.iter().enumerate().map(parameter).collect();
        if !follows_abi && function.optimised && llvm {
            forget_reassigned(&mut parameters, foreign_order.unwrap_or(likeliest.convention.registers()));
        }
        let result = prototype.result.clone().zip(likeliest.result.clone()).map(|(ty, by_abi)| {
            // Every convention returns a word in rax or xmm0.
            let is_word = ty.raw().is_scalar() && ty.size <= 8;
            let is_doubted = || {
                is_foreign
                    || is_refuted && !(by_abi.is_indirect() && ty.size > 16)
                    || !rust && abi::may_hide_bit_field(&ty)
                    || evidence.returns_elsewhere(&by_abi, &candidates)
                    || plausible.iter().any(|other: &&Assignment| other.result != likeliest.result)
            };
            let can_set = |register| likeliest.fills(register) || self.may_change(register);
            let place = match by_abi {
                // gcc lets the callers of a clone keep their own values in a register that it never writes.
                _ if is_rewritten && !registers(&by_abi).all(|it| self.may_change(it)) => {
                    Place::Unavailable(Why::OptimisedOut)
                }
                _ if is_word => by_abi,
                // A variant without fields leaves its second register as it was.
                _ if rust && follows_abi && ty.has_variants() => by_abi,
                _ if rust && (!follows_abi || is_doubted()) => Place::Unavailable(Why::RustAbi),
                _ if is_doubted() || !registers(&by_abi).all(can_set) => Place::Unavailable(Why::UnknownPlace),
                _ => by_abi,
            };
            Parameter { name: String::new(), ty, place }
        });
        let is_plainly_kept = |result: &Parameter| registers(&result.place).all(|it| self.sets_only_to_return(it));
        let may_drop_result = is_rewritten
            || !prototype.shares_section && function.may_be_rewritten(image) && !result.iter().all(is_plainly_kept);
        Some(Signature { known: true, parameters, variadic: prototype.variadic, result, may_drop_result })
    }
}

fn registers(place: &Place) -> impl Iterator<Item = Register> {
    place.sources().filter_map(Source::register)
}

/// The conventions that a function may have, the likeliest first. If it has one whose rules are not modelled here,
/// also the order in which that one hands out general registers.
fn conventions(function: &Function, prototype: &Prototype) -> (Vec<Convention>, Option<&'static [Register]>) {
    use WideIntegers::{Aligned, Packed, SkipsRegister, Split};
    const FIRST_VENDOR_VALUE: u8 = gimli::DW_CC_lo_user.0;
    // LLVM's values of `DW_AT_calling_convention`.
    const VECTORCALL: u8 = 0xc0;
    const WIN64: u8 = 0xc1;
    const SYSTEM_V: u8 = 0xc2;
    const PRESERVE_MOST: u8 = 0xc9;
    const PRESERVE_ALL: u8 = 0xca;
    const REGCALL: u8 = 0xcb;
    const REGCALL_ARGUMENTS: [Register; 5] = [RAX, RCX, RDX, RDI, RSI];

    if function.compiler.language == Language::Rust && !function.optimised {
        return (rust_conventions(function, prototype), None);
    }
    let llvm = function.compiler.is_llvm();
    let variants: &[_] = match prototype.parameters.iter().any(|parameter| abi::is_wide_integer(&parameter.ty)) {
        true if llvm => &[Aligned, Packed, Split, SkipsRegister],
        true => &[Aligned, Packed],
        false => &[Aligned],
    };
    let system_v = variants.iter().copied().map(Convention::SystemV);
    let microsoft = Convention::Microsoft { llvm };
    match prototype.convention.map(|convention| convention.0) {
        None if !llvm => (system_v.chain([microsoft]).collect(), None),
        None | Some(..FIRST_VENDOR_VALUE | SYSTEM_V | PRESERVE_MOST | PRESERVE_ALL) => (system_v.collect(), None),
        Some(WIN64) => (vec![microsoft], None),
        Some(VECTORCALL) => (vec![microsoft], Some(&abi::MICROSOFT_ARGUMENTS)),
        Some(REGCALL) => (system_v.collect(), Some(&REGCALL_ARGUMENTS)),
        Some(_) => (system_v.collect(), Some(&ARGUMENTS)),
    }
}

/// The debug info does not say `extern "C"`, but such a function seldom has a mangled name.
fn rust_conventions(function: &Function, prototype: &Prototype) -> Vec<Convention> {
    let (of_c, own) = (Convention::SystemV(WideIntegers::Aligned), |captures| Convention::Rust { captures });
    let is_closure = function.name.rsplit("::").next().is_some_and(|last| last.contains("{closure"));
    let lists_captures =
        prototype.parameters.first().is_some_and(|it| it.name == "_" && it.ty.name().contains("{closure"));
    if is_closure && !lists_captures {
        [1, 2, 0].map(own).into()
    } else if function.name.contains("::") {
        vec![own(0), of_c]
    } else {
        vec![of_c, own(0)]
    }
}
