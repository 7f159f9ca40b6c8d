//! An archive as text, for people.

use std::fmt::{self, Display, Formatter};

use crate::format::Root;
use crate::{Archive, Shape, VERSION};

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
        fmt::from_fn(|out| (1..=self.header.objects).try_for_each(|number| self.write_object(out, number)))
    }

    fn type_name(&self, number: usize) -> impl Display {
        self.catalogue.types[number - 1].name.escape_debug()
    }

    fn write_header(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (header, sections) = (&self.header, self.header.sections());
        let fingerprint: String = header.fingerprint.iter().map(|byte| format!("{byte:02x}")).collect();
        writeln!(out, "format       {VERSION}")?;
        writeln!(out, "fingerprint  {fingerprint}")?;
        writeln!(out, "checksum     {:08x}", header.checksum)?;
        writeln!(out, "file         {} bytes", sections.objects.end)?;
        writeln!(out, "objects      {} in {} bytes", header.objects, sections.objects.len())?;
        writeln!(out, "interned     {}", header.interned)
    }

    fn write_roots(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n{:>10} {:>12}  root", "objects", "bytes")?;
        let mut first = 1;
        for root @ Root { declared, value, highest, types } in &self.catalogue.roots {
            let own = std::mem::replace(&mut first, highest + 1)..highest + 1;
            write!(out, "{:>10} {:>12}  {} = ", own.len(), self.objects().bytes(&own), declared.name.escape_debug())?;
            let types: Vec<String> = types.iter().map(|&number| self.type_name(number as usize).to_string()).collect();
            match root.object() {
                Some(number) => writeln!(out, "#{number}, which reaches {}", types.join(", "))?,
                None if declared.reference.is_some() => writeln!(out, "null")?,
                None => writeln!(out, "{value:#x}")?,
            }
        }
        Ok(())
    }

    fn write_types(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let objects = self.objects();
        let mut totals: Vec<_> = (1..self.forms.len()).map(|number| (number, 0, 0)).collect();
        for number in 1..=self.header.objects {
            let (_, count, bytes) = &mut totals[objects.get(number).type_number - 1];
            *count += 1u32;
            *bytes += objects.bytes(&(number..number + 1));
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
        let ty = &self.catalogue.types[object.type_number - 1];
        write!(
            out,
            "#{number} {}, {} bytes",
            self.type_name(object.type_number),
            objects.bytes(&(number..number + 1))
        )?;
        if !matches!(ty.shape, Shape::Struct { .. }) {
            write!(out, ", length {}", object.length)?;
        }
        if ty.is_string {
            let text = object.targets().first().map_or(object, |&text| objects.get(text)).plain_elements();
            let (shown, rest) = text.split_at(text.len().min(SHOWN_TEXT));
            let (interned, more) =
                (if object.is_interned { "interned " } else { "" }, if rest.is_empty() { "" } else { "..." });
            write!(out, ", {interned}{:?}{more}", String::from_utf8_lossy(shown))?;
        }
        for (index, &target) in object.targets().iter().enumerate() {
            let is_weak = (object.form.strong_fields..object.form.fields).contains(&index);
            write!(out, "{} {}", if index == 0 { " ->" } else { "," }, if is_weak { "weak " } else { "" })?;
            if target == 0 { write!(out, "null") } else { write!(out, "#{target}") }?;
        }
        writeln!(out)
    }
}
