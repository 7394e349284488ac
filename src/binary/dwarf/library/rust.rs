//! The types of Rust's standard library, and its wide pointers.

use super::{Candidate, LazyType};
use crate::binary::{Container, Counter, Extent, Form, Kind, Language, Layout, Meaning, Owner, Type};

pub(super) fn form(it: &Candidate<'_>) -> Option<Form> {
    let scopes = it.die.scope_names();
    let Some(home) = scopes.first() else { return wide_pointer(it) };
    ["core", "alloc", "std", "hashbrown"].contains(&home.as_str()).then_some(())?;
    match it.name {
        "Vec" => container(Meaning::Sequence, it.argument(0)?, vector(it)?),
        "String" | "PathBuf" | "OsString" => container(Meaning::Text, byte(), vector(it)?),
        "VecDeque" => {
            let (data, capacity) = (it.offset(&["pointer"])?, it.offset(&["cap"])?);
            let layout = Layout::Ring { data, capacity, head: it.offset(&["head"])?, length: it.offset(&["len"])? };
            container(Meaning::Sequence, it.argument(0)?, layout)
        }
        "LinkedList" => {
            let (first, length) = (it.offset(&["head"])?, it.offset(&["len"])?);
            container(
                Meaning::Sequence,
                it.argument(0)?,
                Layout::RustList { first, length, node: pointee(it, "pointer")? },
            )
        }
        "BTreeMap" => {
            let (root, height, length) = (it.offset(&["node"])?, it.offset(&["height"])?, it.offset(&["length"])?);
            let layout = Layout::BTree { root, height, length, leaf: pointee(it, "pointer")? };
            let (key, element) = (it.argument(0)?, it.argument(1)?);
            Some(Form::Container(Container { meaning: Meaning::Map, key, element, layout }))
        }
        "RawTable" => {
            let (control, mask, length) = (it.offset(&["ctrl"])?, it.offset(&["bucket_mask"])?, it.offset(&["items"])?);
            let entry = it.argument(0)?;
            container(Meaning::Map, entry.clone(), Layout::Swiss { control, mask, length, entry })
        }
        "HashMap" | "HashSet" => it.wrapper(&["table"]),
        "BTreeSet" => it.wrapper(&["map"]),
        "Cell" | "RefCell" | "UnsafeCell" | "ManuallyDrop" => it.wrapper(&["value"]),
        "BinaryHeap" | "Mutex" | "RwLock" => it.wrapper(&["data"]),
        "NonNull" => it.wrapper(&["pointer"]),
        "Ref" | "RefMut" => {
            let to = it.argument(0)?;
            it.member(&["pointer"])
                .filter(|(_, pointer)| pointer.size == 8)
                .map(|(offset, _)| Form::Wrapper(offset, Type::pointer("@: &_", to, true, Language::Rust)))
        }
        name if name.starts_with("Atomic") => it.wrapper(&["v", "p"]),
        "Rc" | "Arc" | "Weak" => shared(it),
        // What `println!` and its like make.
        "Arguments" | "Argument" | "Formatter" | "MaybeUninit" => Some(Form::Hidden),
        _ => None,
    }
}

fn container(meaning: Meaning, element: LazyType, layout: Layout) -> Option<Form> {
    Some(Form::Container(Container { meaning, element, key: LazyType::default(), layout }))
}

fn byte() -> LazyType {
    LazyType::of(Type::new("@: u8", 1, Kind::Integer { signed: false }, Language::Rust))
}

/// What the member of this name points to.
fn pointee(it: &Candidate<'_>, name: &str) -> Option<LazyType> {
    if let Kind::Pointer { to, .. } = &it.member(&[name])?.1.kind { Some(to.clone()) } else { None }
}

fn vector(it: &Candidate<'_>) -> Option<Layout> {
    let (length, capacity) = (Extent::Count(it.offset(&["len"])?), Extent::Count(it.offset(&["cap"])?));
    Some(Layout::Vector { data: it.offset(&["pointer"])?, length, capacity })
}

/// `&str`, `&[T]`, `&dyn Trait`, and the same in a `Box`.
fn wide_pointer(it: &Candidate<'_>) -> Option<Form> {
    let name = it.raw.name();
    if name.starts_with('*') {
        return address(it.offset(&["data_ptr", "pointer"])?);
    }
    let prefixes = ["&mut ", "&", "Box<"];
    let target = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
    let slice = || Some(Layout::Slice { data: it.offset(&["data_ptr"])?, length: it.offset(&["length"])?, skip: 0 });
    match target.trim_end_matches('>') {
        "str" | "Path" | "OsStr" => container(Meaning::Text, byte(), slice()?),
        _ if target.starts_with('[') => container(Meaning::Sequence, pointee(it, "data_ptr")?, slice()?),
        _ => it.offset(&["vtable"]).and_then(|_| address(it.offset(&["pointer"])?)),
    }
}

/// Only the address at `offset`.
fn address(offset: u64) -> Option<Form> {
    let to = LazyType::default();
    Some(Form::Wrapper(offset, Type::pointer("@: *const ()", to, false, Language::Rust)))
}

fn shared(it: &Candidate<'_>) -> Option<Form> {
    const COUNTS: u64 = 16;
    let name = ["Rc", "Arc", "Weak"].into_iter().find(|name| *name == it.name)?;
    if it.raw.size == 8 {
        let to = it.argument(0)?;
        let pointer = Type::pointer("@: &_", to, true, Language::Rust);
        return Some(Form::Owner(Owner { name, pointer, counter: Some(Counter::Rust), is_weak: name == "Weak" }));
    }
    let layout = Layout::Slice { data: it.offset(&["data_ptr"])?, length: it.offset(&["length"])?, skip: COUNTS };
    match it.raw.name().strip_prefix(name).filter(|_| name != "Weak")? {
        "<str>" => container(Meaning::Text, byte(), layout),
        slice if slice.starts_with("<[") => container(Meaning::Sequence, it.argument(0)?, layout),
        _ => None,
    }
}
