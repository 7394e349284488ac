//! Names what a pointer points at.

use super::{
    Pointee, Target,
    context::{self, Context},
    locals,
};
use crate::{
    analysis::{label::Call, walk::Matched},
    binary::{Kind, RuntimeAddr, Type},
    code::RED_ZONE,
    run::Activation,
    unwind::Memory,
};
use std::ops::Range;

/// A pointer into a frame that is not laid out is followed this many frames down.
const MAX_FRAMES: usize = 64;

impl Context<'_> {
    /// Where `address` leads. The pointer belongs to `owner`, and is kept at `home` unless it is in a register.
    pub(super) fn target(&self, address: u64, home: Option<Range<u64>>, owner: &Matched) -> Option<Target> {
        let target = |pointee, dangling| Some(Target { address, pointee, dangling });
        if let Some(module) = self.machine.modules.at(RuntimeAddr(address)) {
            let name = self
                .machine
                .modules
                .name_at(RuntimeAddr(address))
                .or_else(|| self.machine.modules.object_at(RuntimeAddr(address)));
            return target(name.map_or_else(|| Pointee::Module(module.name()), Pointee::Symbol), false);
        }
        if let Some(name) = self.machine.environment.name_at(address) {
            return target(Pointee::Environment(name.to_string()), false);
        }
        let (bounds, rsp) = (&self.scene.bounds, self.registers.rsp());
        if !bounds.contains(&address) && !self.is_near_frames(address) {
            return None;
        }
        self.consulted.borrow_mut().newer_frames |= address < owner.frame.registers.rsp();
        let stored_at = home.map(|home| self.machine.written_at(home)).filter(|&step| step > 0);
        let Some(holder) = self.holder(address) else {
            if address < rsp && bounds.contains(&rsp) {
                return target(self.dead_frame(address, stored_at, None), true);
            }
            let activations = self.scene.stack.frames();
            let above =
                activations.slice(..activations.partition_point(|activation| activation.cfa() > address)).last();
            return target(Pointee::InFrame(self.call_of(&above?)), false);
        };
        let variable = self.variable_at(&holder, address);
        if variable.is_none() && address < holder.frame.registers.rsp() {
            return target(self.dead_frame(address, stored_at, None), true);
        }
        let pointee = variable.unwrap_or_else(|| Pointee::InFrame(self.call(&holder)));
        // A pointer that was stored before a newer frame existed was meant for that frame's predecessor.
        let is_older = |(tenant, stored_at): (Activation, u32)| stored_at < tenant.built_at;
        let is_reused =
            holder.frame.cfa < owner.frame.cfa && self.activation(&holder).zip(stored_at).is_some_and(is_older);
        if is_reused {
            target(self.dead_frame(address, stored_at, Some(pointee)), true)
        } else {
            target(pointee, false)
        }
    }

    /// Whether `address` is on a stack other than the thread's own, among the frames there.
    fn is_near_frames(&self, address: u64) -> bool {
        let (rsp, oldest) = (self.registers.rsp(), self.scene.stack.frames().first().map_or(0, |root| root.cfa()));
        let highest = self
            .frames
            .iter()
            .map(|matched| matched.frame.cfa)
            .chain([oldest])
            .filter(|cfa| !self.scene.bounds.contains(cfa))
            .max();
        highest.is_some_and(|highest| (rsp.saturating_sub(RED_ZONE)..highest).contains(&address))
    }

    /// The live frame that holds `address`.
    pub(super) fn holder(&self, address: u64) -> Option<Matched> {
        let holds = |matched: &Matched| context::reach(&matched.frame).contains(&address);
        // A signal's frame ends with the red zone of the frame that it interrupted.
        let near = self.frames.iter().skip(self.frames.partition_point(|matched| matched.frame.cfa <= address)).take(2);
        let known = near.rev().find(|matched| holds(matched)).cloned();
        known.or_else(|| self.machine.word(address).and_then(|_| self.walk().take(MAX_FRAMES).find(holds)))
    }

    /// Such as `main.points[2].x`.
    fn variable_at(&self, holder: &Matched, address: u64) -> Option<Pointee> {
        let (scope, code) = self.scope(&holder.frame).zip(self.code_of(&holder.frame))?;
        let all = locals::placed(&scope, &code, &holder.frame);
        let holding = all.iter().filter_map(|located| Some((located, locals::in_memory(located)?)));
        let holding = holding.filter(|(_, range)| range.contains(&address));
        let (located, range) = holding.min_by_key(|(located, _)| !located.variable.in_scope(scope.address))?;
        // Only arguments tell apart the activations of a recursive function.
        let routine = self.activation(holder).map(|activation| activation.routine);
        let near = self.scene.stack.frames().iter().skip(holder.activations.end.saturating_sub(4)).take(8);
        let is_recursive = near.filter(|activation| Some(activation.routine) == routine).count() > 1;
        let owner = if is_recursive { self.call(holder) } else { Call::named(&self.function(holder)) };
        Some(Pointee::Variable {
            owner,
            path: located.variable.name.clone() + &path(&located.ty, address - range.start),
        })
    }

    /// A frame that was built after the pointer was `stored_at` is not the one that it was meant for.
    fn dead_frame(&self, address: u64, stored_at: Option<u32>, now: Option<Pointee>) -> Pointee {
        let older = self.scene.dead_frames.iter().filter(|dead| stored_at.is_none_or(|step| dead.built_at <= step));
        let covering = older.filter(|dead| {
            self.program[dead.routine].code.as_ref().is_some_and(|(image, function)| {
                let code = self.layouter.code(function, image);
                let size = code.prologue().rsp.unwrap_or(0).unsigned_abs() + if code.is_leaf() { RED_ZONE } else { 0 };
                (dead.cfa.saturating_sub(size)..dead.cfa).contains(&address)
            })
        });
        let function = covering.max_by_key(|dead| dead.seq).map(|dead| self.program[dead.routine].name.clone());
        Pointee::DeadFrame { function, now: now.map(Box::new) }
    }
}

/// The way to the outermost part of a value that starts at `offset`, such as `[2].x`.
fn path(ty: &Type, offset: u64) -> String {
    let inner = match &ty.kind {
        _ if offset == 0 => return String::new(),
        Kind::Array { element, .. } if element.size > 0 => {
            Some(format!("[{}]{}", offset / element.size, path(element, offset % element.size)))
        }
        Kind::Record { members, .. } => members.iter().find_map(|member| {
            let inside = offset.checked_sub(member.bit_offset / 8).filter(|&inside| inside < member.ty.size)?;
            let dot = if member.name.is_empty() { "" } else { "." };
            Some(format!("{dot}{}{}", member.name, path(&member.ty, inside)))
        }),
        _ => None,
    };
    inner.unwrap_or_else(|| format!("+{offset}"))
}
