//! The handler table and the table of implicit exceptions.

use super::{Nmethod, scopes::PcRecord};
use crate::capture::error::{CaptureError, Result};
use crate::model::{Address, Handler, ImplicitException, Table};
use crate::read::classes::bytecode::{CoveringRow, sort_in_search_order};
use std::ops::Range;

const MALFORMED: CaptureError = CaptureError::Malformed("exception table");

impl Nmethod<'_> {
    fn read_ints(&self, section: &Range<Address>) -> Result<Vec<i32>> {
        let bytes = self.jvm.vm.memory.read_range(section.clone())?;
        Ok(bytes.as_chunks().0.iter().map(|&int| i32::from_le_bytes(int)).collect())
    }

    fn offset_to_pc(&self, offset: i32) -> Result<Address> {
        let code = &self.blob.code;
        Some(code.start + u64::from(offset as u32)).filter(|&pc| pc <= code.end).ok_or(MALFORMED)
    }

    /// A count, then pairs of offsets.
    pub(super) fn read_implicit_exceptions(&self) -> Result<Table<ImplicitException>> {
        let ints = self.read_ints(&self.sections.implicit_exceptions)?;
        let (&count, pairs) = ints.split_first().unwrap_or((&0, &[]));
        let row = |&[pc, next]: &[i32; 2]| {
            Ok(ImplicitException {
                pc: self.offset_to_pc(pc)?,
                continuation: self.offset_to_pc(next)?,
            })
        };
        let pairs = pairs.as_chunks().0.get(..count as usize).ok_or(MALFORMED)?;
        let mut rows = pairs.iter().map(row).collect::<Result<Vec<_>>>()?;
        // C1 may list a pc twice. The VM takes the first row, and the second stub has a map too.
        rows.sort_by_key(|row| row.pc);
        Ok(Table { rows, is_complete: true })
    }

    /// For each pc, a row `count, pc, 0`, then `count` rows `bytecode index, handler, scope depth`.
    pub(super) fn read_handlers(&self, record: &[PcRecord]) -> Result<Vec<Handler>> {
        let ints = self.read_ints(&self.sections.handlers)?;
        let (mut rest, mut all) = (ints.as_chunks::<3>().0, Vec::new());
        while let Some(&[count, offset, _]) = rest.split_off_first() {
            let from = self.offset_to_pc(offset)?;
            let handler = |&[bci, to, depth]: &[i32; 3]| {
                Ok(Handler {
                    from,
                    bci,
                    scope_depth: depth as u32,
                    to: self.offset_to_pc(to)?,
                    catches: None,
                })
            };
            let rows = rest.split_off(..count as usize).ok_or(MALFORMED)?;
            let handlers = rows.iter().map(handler).collect::<Result<Vec<_>>>()?;
            match record.binary_search_by_key(&from, |record| record.pc) {
                Ok(index) => all.extend(sort_in_search_order(
                    &handlers,
                    self.list_covering_entries(&record[index])?,
                )),
                Err(_) => all.extend(handlers),
            }
        }
        all.sort_by_key(|handler| handler.from);
        Ok(all)
    }

    /// The rows of the frames' exception tables that cover this pc, innermost frame first.
    fn list_covering_entries(&self, record: &PcRecord) -> Result<Vec<CoveringRow>> {
        let mut rows = Vec::new();
        for (scope_depth, frame) in (0..).zip(&record.frames) {
            for row in
                frame.method.exception_table.iter().filter(|row| row.covers.contains(&frame.bci))
            {
                let (catches, klass) = self.jvm.methods.resolve_catch_type(&frame.method, row)?;
                klass.inspect(|klass| self.roots.borrow_mut().add_klass(klass));
                rows.push(CoveringRow { scope_depth, handler: row.handler, catches });
            }
        }
        Ok(rows)
    }
}
