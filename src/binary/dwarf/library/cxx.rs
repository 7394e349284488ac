//! The types of libstdc++, whose members start with `_M_`, and of libc++, whose members start with `__`.

use super::{Candidate, Die, LazyType};
use crate::binary::{
    Container, Counter, Extent, Form, Kind, Language, Layout, Meaning, Member, Owner, TreeNode, Type, Variant, Variants,
};
use std::rc::Rc;

const GNU_NODE: TreeNode = TreeNode { parent: 8, left: 16, right: 24, root: 8, header: 32 };
/// An element may lie in the padding after a node's colour.
const LLVM_NODE: TreeNode = TreeNode { left: 0, right: 8, parent: 16, root: 0, header: 25 };

pub(super) fn form(it: &Candidate<'_>) -> Option<Form> {
    let scopes = it.die.scope_names();
    scopes.first().filter(|namespace| ["std", "__gnu_cxx"].contains(&namespace.as_str()))?;
    let known = match it.name {
        "pair" => return None,
        "basic_string" => string(it.die).filter(|(size, _)| *size == it.raw.size).and_then(|(_, form)| {
            let Form::Container(narrow) = form else { return None };
            Some(Form::Container(Container { element: it.argument(0)?, ..narrow }))
        }),
        "basic_string_view" => container(it, Meaning::Text, slice(it)),
        "initializer_list" | "span" => container(it, Meaning::Sequence, slice(it)),
        "vector" => container(it, Meaning::Sequence, bits(it).or_else(|| vector(it))),
        "deque" => container(it, Meaning::Sequence, deque(it)),
        "list" | "forward_list" => container(it, Meaning::Sequence, list(it)),
        "set" | "multiset" => container(it, Meaning::Set, tree(it)),
        "map" | "multimap" => container(it, Meaning::Map, tree(it)),
        "unordered_set" | "unordered_multiset" => container(it, Meaning::Set, hash_table(it)),
        "unordered_map" | "unordered_multimap" => container(it, Meaning::Map, hash_table(it)),
        "stack" | "queue" | "priority_queue" => it.wrapper(&["c"]),
        "unique_ptr" | "shared_ptr" | "weak_ptr" => owner(it),
        "_Rb_tree_iterator" | "_Rb_tree_const_iterator" => iterator(it, GNU_NODE.header),
        "__tree_iterator" | "__tree_const_iterator" => iterator(it, LLVM_NODE.header),
        "_Node_iterator" | "_Node_const_iterator" => iterator(it, 8),
        "_List_iterator" | "_List_const_iterator" | "__list_iterator" | "__list_const_iterator" => iterator(it, 16),
        "optional" => optional(it),
        "variant" => variant(it),
        "tuple" => Some(tuple(it)),
        _ => None,
    };
    let members = it.raw.members();
    let is_private = |member: &Member| member.is_base || member.name.starts_with('_');
    let mut filled = members.iter().filter(|member| !member.ty.is_empty());
    known.or_else(|| match (filled.next()?, filled.next()) {
        _ if !members.iter().all(is_private) => None,
        // An array, an atomic, an iterator, a duration.
        (only, None) if only.bits.is_none() && !only.is_hidden && it.raw.virtual_bases.is_empty() => {
            Some(Form::Wrapper(only.bit_offset / 8, only.ty.clone()))
        }
        _ => Some(Form::Hidden),
    })
}

/// The size of the stream of `char` that has this `name`.
pub(super) fn stream_size(die: &Die<'_>, name: &str) -> Option<u64> {
    let (gnu, llvm) = match name {
        "stringstream" => (392, 280),
        "istringstream" => (384, 272),
        "ostringstream" => (376, 264),
        "fstream" => (528, 344),
        "ifstream" => (520, 336),
        "ofstream" => (512, 328),
        _ => return None,
    };
    match die.scope_names().get(1).map(String::as_str) {
        Some("__1") => Some(llvm),
        Some("__cxx11") => Some(gnu),
        // Only the streams that hold a string changed with libstdc++'s second ABI.
        None if name.ends_with("fstream") => Some(gnu),
        _ => None,
    }
}

/// The size and the form of a string of `char`.
pub(super) fn string(die: &Die<'_>) -> Option<(u64, Form)> {
    let (size, layout) = match die.scope_names().get(1)?.as_str() {
        "__cxx11" => (32, Layout::GnuString),
        "__1" => (24, Layout::LlvmString),
        _ => return None,
    };
    let element = LazyType::of(Type::new("char @", 1, Kind::Char { signed: true }, Language::Cxx));
    Some((size, Form::Container(Container { meaning: Meaning::Text, element, key: LazyType::default(), layout })))
}

fn container(it: &Candidate<'_>, meaning: Meaning, layout: Option<Layout>) -> Option<Form> {
    let first = it.argument(0)?;
    let (key, element) = if meaning == Meaning::Map { (first, it.argument(1)?) } else { (LazyType::default(), first) };
    Some(Form::Container(Container { meaning, element, key, layout: layout? }))
}

fn slice(it: &Candidate<'_>) -> Option<Layout> {
    let data = it.offset(&["_M_str", "_M_array", "_M_ptr", "__data", "__data_", "__begin_"])?;
    Some(Layout::Slice { data, length: it.offset(&["_M_len", "_M_extent_value", "__size", "__size_"])?, skip: 0 })
}

fn vector(it: &Candidate<'_>) -> Option<Layout> {
    Some(Layout::Vector {
        data: it.offset(&["_M_start", "__begin_"])?,
        length: Extent::End(it.offset(&["_M_finish", "__end_"])?),
        capacity: Extent::End(it.offset(&["_M_end_of_storage", "__end_cap_", "__cap_"])?),
    })
}

fn bits(it: &Candidate<'_>) -> Option<Layout> {
    it.die.name().filter(|name| name.starts_with("vector<bool,"))?;
    Some(match it.offset(&["_M_finish"]) {
        Some(finish) => Layout::Bits { data: it.offset(&["_M_start"])?, end: Some(finish), rest: finish + 8 },
        None => Layout::Bits { data: it.offset(&["__begin_"])?, end: None, rest: it.offset(&["__size_"])? },
    })
}

fn deque(it: &Candidate<'_>) -> Option<Layout> {
    Some(match it.offset(&["_M_map"]) {
        Some(table) => Layout::GnuDeque { table, start: it.offset(&["_M_start"])?, finish: it.offset(&["_M_finish"])? },
        None => Layout::LlvmDeque {
            table: it.offset(&["__first_"])?,
            chunks: it.offset(&["__begin_"])?,
            start: it.offset(&["__start_"])?,
            length: it.offset(&["__size_"])?,
        },
    })
}

fn list(it: &Candidate<'_>) -> Option<Layout> {
    if it.name == "forward_list" {
        let first = it.offset(&["_M_head", "__before_begin_"])?;
        return Some(Layout::List { first, length: None, next: 0, previous: None, header: 8, buckets: None });
    }
    let (next, previous) = if it.offset(&["_M_next"]).is_some() { (0, Some(8)) } else { (8, Some(0)) };
    let (first, length) = (it.offset(&["_M_next", "__next_"])?, it.offset(&["_M_size", "__size_alloc_", "__size_"])?);
    Some(Layout::List { first, length: Some(length), next, previous, header: 16, buckets: None })
}

fn hash_table(it: &Candidate<'_>) -> Option<Layout> {
    Some(Layout::List {
        first: it.offset(&["_M_before_begin", "__p1_", "__first_node_"])?,
        length: Some(it.offset(&["_M_element_count", "__p2_", "__size_"])?),
        next: 0,
        previous: None,
        // libc++ keeps the hash before the element.
        header: if it.offset(&["_M_buckets"]).is_some() { 8 } else { 16 },
        buckets: it.offset(&["_M_buckets", "__bucket_list_"]),
    })
}

fn tree(it: &Candidate<'_>) -> Option<Layout> {
    Some(Layout::Tree {
        anchor: it.offset(&["_M_header", "__pair1_", "__end_node_"])?,
        length: it.offset(&["_M_node_count", "__pair3_", "__size_"])?,
        node: if it.offset(&["_M_header"]).is_some() { GNU_NODE } else { LLVM_NODE },
    })
}

fn owner(it: &Candidate<'_>) -> Option<Form> {
    let counter = Some(if it.offset(&["_M_refcount"]).is_some() { Counter::Gnu } else { Counter::Llvm });
    let (name, counter, size) = match it.name {
        "unique_ptr" => ("unique_ptr", None, 8),
        "shared_ptr" => ("shared_ptr", counter, 16),
        _ => ("weak_ptr", counter, 16),
    };
    // A deleter with a state of its own moves the pointer.
    (it.raw.size == size).then_some(())?;
    let to = it.argument(0)?;
    // The pointer's own type is right for `T[]` too.
    let stated = it.member(&["_M_head_impl", "_M_ptr", "__value_", "__ptr_"]).map(|(_, ty)| ty);
    let stated = stated.and_then(|ty| if let Kind::Pointer { to, .. } = &ty.kind { Some(to.clone()) } else { None });
    let to = stated.unwrap_or(to);
    let pointer = Type::pointer("void *@", to, false, Language::Cxx);
    // Nothing says how long an array is, and its first element alone would mislead.
    let is_array = it.raw.name().ends_with("[]>");
    Some(match is_array {
        true => Form::Wrapper(0, pointer),
        false => Form::Owner(Owner { name, pointer, counter, is_weak: name == "weak_ptr" }),
    })
}

fn iterator(it: &Candidate<'_>, header: u64) -> Option<Form> {
    // gcc leaves out the arguments of some templates.
    let by_reference = || {
        let alias = it.children.iter().find(|child| child.name().as_deref() == Some("reference"))?;
        Some(LazyType::new(alias.debug, alias.type_die()?.type_ref()))
    };
    let to = it.argument(0).or_else(by_reference)?;
    (it.raw.size == 8).then(|| Form::Iterator(header, Type::pointer("void *@", to, false, Language::Cxx)))
}

/// One of the `variants` at offset 0, chosen by the member that has one of these `tags` as its name.
fn choice(it: &Candidate<'_>, tags: &[&str], variants: Vec<Variant>) -> Option<Form> {
    let (offset, tag) = it.member(tags)?;
    let kind = Kind::Variants(Rc::new(Variants { tag: Some(offset..offset + tag.size), variants }));
    Some(Form::Wrapper(0, Rc::new(Type { kind, ..it.raw.clone() })))
}

fn optional(it: &Candidate<'_>) -> Option<Form> {
    let none = Variant { tag: Some(0), name: "nullopt".into(), content: None };
    let some = Variant { tag: Some(1), name: "".into(), content: Some(it.argument(0)?.get()?) };
    choice(it, &["_M_engaged", "__engaged_"], vec![none, some])
}

fn variant(it: &Candidate<'_>) -> Option<Form> {
    let alternative = |(tag, ty): (u128, LazyType)| Variant { tag: Some(tag), name: "".into(), content: ty.get() };
    let variants: Vec<_> = (0..).zip(it.arguments()).map(alternative).collect();
    (!variants.is_empty()).then_some(())?;
    choice(it, &["_M_index", "__index"], variants)
}

/// Each element is the only member of one of its bases. libstdc++ lists the last first.
fn tuple(it: &Candidate<'_>) -> Form {
    let (mut elements, mut pending) = (Vec::new(), Vec::from_iter(it.raw.members().iter().rev().cloned()));
    while let Some(member) = pending.pop() {
        if member.is_base || &*member.name == "__base_" {
            let moved = |inner: &Member| Member { bit_offset: member.bit_offset + inner.bit_offset, ..inner.clone() };
            pending.extend(member.ty.members().iter().rev().map(moved));
        } else {
            elements.push(member);
        }
    }
    if elements.first().is_some_and(|first| first.name.starts_with("_M_")) {
        elements.reverse();
    }
    Form::Tuple(elements)
}
