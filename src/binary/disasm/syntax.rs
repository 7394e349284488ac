//! Instructions as text.

use super::{FlowControl, Instruction, direct_target};
use crate::binary::Image;
use iced_x86::{Formatter, GasFormatter, IntelFormatter, MemorySizeOptions};

/// How instructions are spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    /// mov %rsp,%rbp
    #[default]
    Att,
    /// mov rbp,rsp
    Intel,
}

impl Image {
    /// One of this file's instructions as text. A call or a jump names its target, as in `call fib` or `jg fib+23`.
    pub fn spell(&self, instruction: &Instruction, syntax: Syntax) -> String {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::new()),
            Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        let options = formatter.options_mut();
        // Decimal, so that an offset reads as it does in a drawn frame and in the compiler's own listing.
        options.set_number_base(iced_x86::NumberBase::Decimal);
        options.set_signed_immediate_operands(true);
        options.set_rip_relative_addresses(true);
        options.set_memory_size_options(MemorySizeOptions::Default);
        let mut text = String::new();
        match self.target_name(instruction) {
            Some(target) => {
                formatter.format_mnemonic(instruction, &mut text);
                text = format!("{text} {target}");
            }
            None => formatter.format(instruction, &mut text),
        }
        text
    }

    fn target_name(&self, instruction: &Instruction) -> Option<String> {
        if instruction.flow_control() == FlowControl::Next {
            return None;
        }
        self.callee_name(instruction).map(str::to_owned).or_else(|| {
            let target = direct_target(instruction)?;
            Some(self.function_at(target).map_or_else(
                || format!("{target:#x}"),
                |function| format!("{}{:+}", function.name, target.offset_from(function.entry)),
            ))
        })
    }
}
