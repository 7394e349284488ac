//! What is said of statics and heap blocks, and of the pointers inside a value.

use super::wording::Wording;
use crate::{
    analysis::objects::{Entry, NewPart, Region, Target},
    binary::Line,
    value::Value,
};

/// Such as `allocated at list.c:13`, or just `allocated` if the line is not known.
pub fn deed_at(deed: &str, line: Option<&Line>) -> String {
    line.map_or(deed.to_owned(), |line| format!("{deed} at {line}"))
}

/// Where arrows lead from a pointer with this `target`, or from the pointers inside a `value`.
pub fn anchors(target: Option<&Target>, value: Option<&Value>) -> Vec<u64> {
    if let Some(target) = target {
        return Vec::from_iter(target.anchor());
    }
    let mut found = Vec::new();
    if let Some(value) = value {
        value.for_each_pointer(&mut |_, address, destination| {
            found.extend(destination.map_or(Some(address), |it| it.anchor))
        });
    }
    found
}

impl Wording<'_> {
    /// Such as `struct node *head → node#3` or `int[4], allocated at arr.c:13`.
    pub fn object_meaning(self, entry: &Entry) -> String {
        let object = &entry.object;
        let mut text = match (&object.region, &object.ty) {
            (Region::Heap(block), ty) => {
                // The block's name tells as much as a single struct's type would.
                let what = ty
                    .as_ref()
                    .filter(|ty| ty.is_array())
                    .map(|ty| ty.name().replace(" [", "["))
                    .or(entry.container.as_ref().map(|it| format!("part of {it}")));
                let what = what.or(ty.is_none().then(|| "bytes of no known type".to_owned()));
                let allocated = entry.allocated_at.as_ref().map(|line| deed_at("allocated", Some(line)));
                let freed = block.freed.filter(|_| !self.blank).map(|_| deed_at("freed", entry.freed_at.as_ref()));
                [what, allocated, freed].into_iter().flatten().collect::<Vec<_>>().join(", ")
            }
            (Region::Pointee, ty) => ty.as_ref().map(|ty| ty.name()).unwrap_or_default(),
            (_, ty) => ty.as_ref().map(|ty| ty.declare(&object.name)).unwrap_or_default(),
        };
        let is_explained = entry.container.is_some() || object.block().is_some_and(|block| block.freed.is_some());
        let remarks = crate::analysis::layout::Remarks { new_parts: entry.new_parts.clone(), ..Default::default() };
        let pointee = entry.target.as_ref().map(|target| &target.pointee);
        self.push_details(&mut text, pointee, entry.value.why().filter(|_| !is_explained), None, &remarks);
        text
    }

    /// Such as `big[90] = -1`.
    pub fn new_parts(self, parts: &[NewPart]) -> Option<String> {
        let each: Vec<_> = parts.iter().map(|part| format!("{} = {}", part.name, self.brief(&part.value))).collect();
        (!each.is_empty()).then(|| each.join(", "))
    }
}
