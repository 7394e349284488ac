//! Finds a walked frame's variables and reads their bytes.

use super::{Frame, Memory, evaluate::Context};
use crate::binary::{
    Body, Bytes, FileAddr, Function, Image, Location, Module, Modules, Presence, Type, Variable, register::Register,
};
use std::rc::Rc;

/// Enough of a large array for everything that is printed of it.
pub const MAX_VARIABLE_BYTES: u64 = 1024;

/// Where some of a variable's bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// At this address.
    Memory(u64),
    /// In this register.
    Register(Register),
    /// Nowhere, but DWARF says what they would be.
    Computed(Vec<u8>),
    /// Nowhere.
    Lost,
}

impl From<gimli::Location<Bytes>> for Home {
    fn from(location: gimli::Location<Bytes>) -> Self {
        match location {
            gimli::Location::Address { address } => Self::Memory(address),
            gimli::Location::Register { register } => Register::from_dwarf(register).map_or(Self::Lost, Self::Register),
            gimli::Location::Value { value } => {
                value.to_u64(u64::MAX).map_or(Self::Lost, |number| Self::Computed(number.to_le_bytes().into()))
            }
            gimli::Location::Bytes { value } => Self::Computed(value.to_vec()),
            _ => Self::Lost,
        }
    }
}

/// A variable as one frame has it.
#[derive(Clone, Debug)]
pub struct Located<'a> {
    /// What DWARF says of it.
    pub variable: &'a Variable,
    /// Its type, with a VLA's length filled in.
    pub ty: Rc<Type>,
    /// Its pieces in order, each with its size. There are none if it is optimised out.
    pub pieces: Vec<(Home, u64)>,
}

impl Located<'_> {
    /// Where it is, if it is in memory in one piece.
    pub fn address(&self) -> Option<u64> {
        if let [(Home::Memory(address), _)] = self.pieces[..] { Some(address) } else { None }
    }
}

/// A frame of a function that DWARF describes.
pub struct Scope<'a> {
    /// Where the function's file is loaded.
    pub module: &'a Module,
    /// The file that the function is in.
    pub image: &'a Image,
    /// The function.
    pub function: &'a Function,
    /// Its variables and inlined calls.
    pub body: &'a Body,
    /// The frame's current instruction, as an address of the file.
    pub address: FileAddr,
    context: Context<'a>,
    xmm: &'a [Option<u128>],
}

impl<'a> Scope<'a> {
    /// The scope of `frame`. `xmm` holds the vector registers if the frame is the newest, and is else empty.
    pub fn of(modules: &'a Modules, memory: &'a dyn Memory, frame: &'a Frame, xmm: &'a [Option<u128>]) -> Option<Self> {
        let module = modules.traced_at(frame.lookup_address())?;
        let (image, address) = module.locate(frame.lookup_address())?;
        let function = image.function_at(address)?;
        let body = function.body(image);

        let mut context = Context {
            memory,
            registers: &frame.registers,
            cfa: Some(frame.cfa),
            frame_base: None,
            module: Some(module),
        };
        context.frame_base = body.frame_base.at(address).and_then(|base| context.number(base, None));
        Some(Self { module, image, function, body, address, context, xmm })
    }

    /// The body's variables with their indices, but for those of optimised code that have neither scope nor place here.
    pub fn variables(&self) -> impl Iterator<Item = (usize, &'a Variable)> + use<'a> {
        self.variables_with(Presence::Any)
    }

    /// The same, but of optimised code only those with this `presence`.
    pub fn variables_with(&self, presence: Presence) -> impl Iterator<Item = (usize, &'a Variable)> + use<'a> {
        let present = self.function.optimised.then(|| self.body.present_at(self.address, presence));
        let all = &self.body.variables;
        (0..present.as_ref().map_or(all.len(), |present| present.len())).map(move |place| {
            let index = present.as_ref().map_or(place, |present| present[place] as usize);
            (index, &all[index])
        })
    }

    /// The type of one of the body's variables, unless it is a VLA whose length is not known.
    pub fn type_of(&self, variable: &Variable) -> Option<Rc<Type>> {
        let length = |at: &Location, computed| match computed {
            true => self.context.number(at.at(self.address)?, None),
            false => {
                let little_endian = self.read_pieces(&self.pieces(at, 8)?);
                little_endian.into_iter().rev().try_fold(0, |sum, byte| Some(sum << 8 | u64::from(byte?)))
            }
        };
        variable.ty.sized(&length)
    }

    /// Finds one of the body's variables, in scope or not. A fixed location holds only once the frame is built.
    pub fn locate(&self, variable: &'a Variable) -> Located<'a> {
        let ty = self.type_of(variable);
        let pieces = ty.as_ref().and_then(|ty| self.pieces(&variable.location, ty.size)).unwrap_or_default();
        Located { variable, ty: ty.unwrap_or_else(|| variable.ty.clone()), pieces }
    }

    fn pieces(&self, location: &Location, size: u64) -> Option<Vec<(Home, u64)>> {
        if let Location::Constant(bytes) = location {
            return Some(vec![(Home::Computed(bytes.clone()), size)]);
        }
        let slot = (!self.function.optimised).then(|| location.pointer_slot_at(self.address)).flatten();
        let expression = slot.or_else(|| location.at(self.address))?;
        if let Some(whole) = self.context.simple(expression) {
            return Some(vec![(whole.into(), size)]);
        }
        let pieces = self.context.pieces(expression, None)?.into_iter().map(|piece| {
            let home = if piece.bit_offset.is_some() { Home::Lost } else { piece.location.into() };
            (home, piece.size_in_bits.map_or(size, |bits| bits / 8))
        });
        Some(pieces.collect())
    }

    /// The variable's bytes, as [`crate::value::read`] takes them.
    pub fn read(&self, located: &Located<'_>) -> Vec<Option<u8>> {
        self.read_pieces(&located.pieces)
    }

    fn read_pieces(&self, pieces: &[(Home, u64)]) -> Vec<Option<u8>> {
        let mut bytes = Vec::new();
        for (home, size) in pieces {
            let size = (*size).min(MAX_VARIABLE_BYTES.saturating_sub(bytes.len() as u64)) as usize;
            let known = match home {
                Home::Memory(address) => self.context.memory.bytes(*address, size),
                Home::Register(xmm) if xmm.is_xmm() => match self.xmm.get(usize::from(xmm.encoding())) {
                    Some(Some(bits)) => bits.to_le_bytes().into(),
                    _ => Vec::new(),
                },
                Home::Register(general) => {
                    self.context.registers.get(*general).map(|word| word.to_le_bytes().into()).unwrap_or_default()
                }
                Home::Computed(known) => known.clone(),
                Home::Lost => Vec::new(),
            };
            bytes.extend((0..size).map(|i| known.get(i).copied()));
        }
        bytes
    }
}
