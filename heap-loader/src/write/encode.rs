//! Sorting numbered objects into clusters, and writing the file.

use crate::format::{CHECKED_FROM, Catalogue, Cluster, Directory, Header, Root, SLOT};
use crate::{DumpError, RootType, Shape, VERSION};

/// Objects that are numbered from 1, root by root and depth first.
pub(crate) trait Numbered {
    fn outline(&self, number: u32) -> Outline;

    /// Fills `bytes`, which are zero, with a struct's plain part or a plain array's elements.
    fn read_plain(&self, number: u32, bytes: &mut [u8]);

    /// The numbers that an object refers to, with zero for null.
    fn targets(&self, number: u32) -> &[u32];
}

#[derive(Clone, Copy)]
pub(crate) struct Outline {
    pub type_number: u16,
    pub is_interned: bool,
    /// Zero for a struct.
    pub length: u32,
}

/// A root of [`Numbered`] objects.
pub(crate) struct NumberedRoot {
    pub declared: RootType,
    /// A scalar's bits, or an object's number.
    pub value: u64,
    /// The highest number that this root or an earlier one reaches.
    pub highest: u32,
    /// The numbers of the types that it reaches, in rising order.
    pub types: Vec<u32>,
}

/// The file, which has yet to be verified. Every number is that of an object or a type, and `highest` never falls.
pub(crate) fn encode(
    fingerprint: [u8; 32],
    Catalogue { types, roots }: Catalogue<NumberedRoot>,
    objects: &impl Numbered,
) -> Result<Vec<u8>, DumpError> {
    // In the order of the file, each object with the number that it came with.
    let mut sorted: Vec<(u32, Outline)> = Vec::new();
    let mut catalogue = Catalogue { types, roots: Vec::new() };
    for NumberedRoot { declared, value, highest, types } in roots {
        let earlier = sorted.len();
        sorted.extend((earlier as u32 + 1..=highest).map(|number| (number, objects.outline(number))));
        sorted[earlier..].sort_by_key(|(_, outline)| (outline.type_number, outline.is_interned));
        catalogue.roots.push(Root { declared, value, types, clusters: clusters(&sorted[earlier..]) });
    }
    let mut new_numbers = vec![0; sorted.len() + 1];
    sorted.iter().zip(1..).for_each(|(&(old, _), new)| new_numbers[old as usize] = new);
    for root in catalogue.roots.iter_mut().filter(|root| root.declared.reference.is_some()) {
        root.value = new_numbers[root.value as usize].into();
    }

    let listed = catalogue.encode();
    let catalogue_bytes = listed.len().try_into().map_err(|_| DumpError::TooLarge)?;
    let mut header = Header { version: VERSION, checksum: 0, fingerprint, file_bytes: 0, catalogue_bytes };
    let directory = Directory::new(&catalogue, &header).map_err(DumpError::Inconsistent)?;
    header.file_bytes = directory.plain.end;

    let mut file = vec![0; header.file_bytes];
    file[header.catalogue()].copy_from_slice(&listed);
    let sections = [&directory.slots, &directory.order, &directory.plain].map(Clone::clone);
    let [slots, order, plain] = file.get_disjoint_mut(sections).expect("the sections follow each other");
    for root in 0..catalogue.roots.len() {
        let (owned, steps) = (directory.owned(root), &mut order.as_chunks_mut().0[directory.steps(root)]);
        for (step, &number) in steps.iter_mut().zip(&new_numbers[owned.start as usize..]) {
            *step = ((directory.find(number) - directory.find(owned.start)) as u16).to_le_bytes();
        }
    }
    for entry in &directory.entries {
        let (shape, members) = (&catalogue.types[entry.type_index()].shape, &sorted[entry.first as usize - 1..]);
        let members = &members[..entry.cluster.objects as usize];
        let slots = &mut slots.as_chunks_mut().0[entry.slots.clone()];
        write_slots(shape, members, slots, |number| {
            objects.targets(number).iter().map(|&target| new_numbers[target as usize])
        });
        let mut rest = &mut plain[entry.plain.clone()];
        for (number, outline) in members {
            let (own, later) = rest.split_at_mut(shape.plain_bytes(1, outline.length as usize));
            if !own.is_empty() {
                objects.read_plain(*number, own);
            }
            rest = later;
        }
    }
    header.write(&mut file);
    header.checksum = crc32fast::hash(&file[CHECKED_FROM..]);
    header.write(&mut file);
    Ok(file)
}

fn clusters(sorted: &[(u32, Outline)]) -> Vec<Cluster> {
    let mut clusters: Vec<Cluster> = Vec::new();
    for &(_, Outline { type_number, is_interned, length }) in sorted {
        let own = Cluster { type_number: type_number.into(), is_interned, objects: 1, elements: length };
        let is_alike = |last: &&mut Cluster| (last.type_number, last.is_interned) == (own.type_number, is_interned);
        match clusters.last_mut().filter(is_alike).and_then(|last| Some((last.elements.checked_add(length)?, last))) {
            Some((elements, last)) => (last.objects, last.elements) = (last.objects + 1, elements),
            None => clusters.push(own),
        }
    }
    clusters
}

fn write_slots<T: Iterator<Item = u32>>(
    shape: &Shape,
    members: &[(u32, Outline)],
    slots: &mut [[u8; SLOT]],
    targets: impl Fn(u32) -> T,
) {
    let (count, mut start) = (members.len(), 0);
    for (index, &(number, outline)) in members.iter().enumerate() {
        let (first, step) = if shape.is_array() { (count + 1 + start as usize, 1) } else { (index, count) };
        targets(number).enumerate().for_each(|(at, target)| slots[first + at * step] = target.to_le_bytes());
        if shape.is_array() {
            start += outline.length;
            slots[index + 1] = u32::to_le_bytes(start);
        }
    }
}
