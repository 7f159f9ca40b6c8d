//! An archive as text, for people.

use std::fmt::{self, Display, Formatter};

use crate::format::{Entry, Root};
use crate::{Archive, VERSION};

/// A listing shows this many bytes of a string.
const SHOWN_TEXT: usize = 60;

impl Archive {
    /// The header, the roots, and objects and bytes by root and by type. An object counts for the first root that
    /// reaches it, and with its size in the file.
    pub fn summary(&self) -> impl Display {
        fmt::from_fn(|out| {
            self.write_header(out)?;
            self.write_roots(out)?;
            self.write_types(out)
        })
    }

    /// A line for each object, with its references.
    pub fn listing(&self) -> impl Display {
        fmt::from_fn(|out| (1..=self.directory.object_count()).try_for_each(|number| self.write_object(out, number)))
    }

    fn type_name(&self, index: usize) -> impl Display {
        self.catalogue.types[index].name.escape_debug()
    }

    fn write_header(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (header, directory) = (&self.header, &self.directory);
        let fingerprint: String = header.fingerprint.iter().map(|byte| format!("{byte:02x}")).collect();
        write!(out, "format       {}", header.version)?;
        if header.version != VERSION {
            write!(out, ", with objects numbered and sized here as in format {VERSION}")?;
        }
        writeln!(out, "\nfingerprint  {fingerprint}")?;
        writeln!(out, "checksum     {:08x}", header.checksum)?;
        writeln!(out, "file         {} bytes", header.file_bytes)?;
        writeln!(
            out,
            "objects      {} in {} bytes",
            self.object_count(),
            directory.slots.len() + directory.plain.len()
        )?;
        writeln!(out, "interned     {}", directory.interned_count())
    }

    fn write_roots(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n{:>10} {:>12}  root", "objects", "bytes")?;
        for (index, root @ Root { declared, value, types, .. }) in self.catalogue.roots.iter().enumerate() {
            let bytes: usize = self.directory.owned_entries(index).iter().map(Entry::bytes).sum();
            write!(out, "{:>10} {bytes:>12}  {} = ", self.directory.owned(index).len(), declared.name.escape_debug())?;
            let types: Vec<_> = types.iter().map(|&number| self.type_name(number as usize - 1).to_string()).collect();
            match root.object() {
                Some(number) => writeln!(out, "#{number}, which reaches {}", types.join(", "))?,
                None if declared.reference.is_some() => writeln!(out, "null")?,
                None => writeln!(out, "{value:#x}")?,
            }
        }
        Ok(())
    }

    fn write_types(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut totals: Vec<_> = (0..self.catalogue.types.len()).map(|index| (index, 0, 0)).collect();
        for entry in &self.directory.entries {
            let (_, count, bytes) = &mut totals[entry.type_index()];
            *count += entry.cluster.objects;
            *bytes += entry.bytes();
        }
        totals.sort_by_key(|&(_, _, bytes)| std::cmp::Reverse(bytes));
        writeln!(out, "\n{:>10} {:>12}  type", "objects", "bytes")?;
        totals
            .iter()
            .try_for_each(|&(ty, count, bytes)| writeln!(out, "{count:>10} {bytes:>12}  {}", self.type_name(ty)))
    }

    fn write_object(&self, out: &mut Formatter<'_>, number: u32) -> fmt::Result {
        let objects = self.objects();
        let object = objects.get(number);
        let ty = object.ty;
        write!(out, "#{number} {}, {} bytes", self.type_name(object.entry.type_index()), object.bytes())?;
        if ty.shape.is_array() {
            write!(out, ", length {}", object.elements().len())?;
        }
        if ty.is_string {
            let text = object.targets().next().map_or(object, |text| objects.get(text)).plain();
            let (shown, rest) = text.split_at(text.len().min(SHOWN_TEXT));
            let (interned, more) = (
                if object.entry.cluster.is_interned { "interned " } else { "" },
                if rest.is_empty() { "" } else { "..." },
            );
            write!(out, ", {interned}{:?}{more}", String::from_utf8_lossy(shown))?;
        }
        let (strong, weak) = ty.shape.field_counts();
        for (index, target) in object.targets().enumerate() {
            let is_weak = (strong..strong + weak).contains(&index);
            write!(out, "{} {}", if index == 0 { " ->" } else { "," }, if is_weak { "weak " } else { "" })?;
            if target == 0 { write!(out, "null") } else { write!(out, "#{target}") }?;
        }
        writeln!(out)
    }
}
