//! A copy of the reachable heap that is brought up to date at each call.
//!
//! While no object moves, the marked objects stay marked. An update then reads their pages again,
//! and follows only the references that changed.

use crate::capture::hotspot::heap::{Heap, Object};
use crate::capture::hotspot::klasses::{InstanceLayout, Klass};
use crate::capture::{HeapLimits, process::RemoteMemory};
use crate::model::{Address, PageDelta, RECORDED_PAGE_SIZE, WordMask, iter_word_ranges};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::VecDeque, ops::Range, rc::Rc};

const PAGE_SIZE: u64 = RECORDED_PAGE_SIZE as u64;
/// How many pages one system call reads again. They fit in the processor's cache.
const REFRESH_PAGE_COUNT: usize = 64;
/// The limit on the pages that hold the objects of one state, which may be far apart.
const MAX_PAGE_COUNT: usize = 1 << 16;
/// Past the size limit, one object is kept in each region of 2^24 bytes that a reference points
/// into, so that a replay allocates its own objects elsewhere.
const REGION_SHIFT: u32 = 24;
const LOCK_BITS: u64 = 0b11;
const UNLOCKED: u64 = 0b01;
const FORWARDED: u64 = 0b11;

type PageBytes = [u8; RECORDED_PAGE_SIZE];

struct Page {
    address: Address,
    /// Valid if `is_loaded`.
    bytes: Box<PageBytes>,
    is_loaded: bool,
    /// Whether `bytes` or `known` may differ from the stored page.
    is_dirty: bool,
    /// The first words of marked objects.
    starts: WordMask,
    known: WordMask,
    /// The words whose first half starts a reference, and those whose second half is one.
    references: [WordMask; 2],
    /// What the deltas so far give.
    stored_bytes: Box<PageBytes>,
    stored_known: WordMask,
}

struct ObjectLayout {
    klass: Rc<Klass>,
    /// Of an instance.
    reference_offsets: Vec<u32>,
    is_method_name: bool,
}

pub struct HeapImage {
    heap_range: Range<Address>,
    object_size_limit: u64,
    pages: Vec<Page>,
    /// For each page of the heap, one more than its index in `pages`, or zero.
    page_numbers: Vec<u32>,
    /// By klass.
    layouts: FxHashMap<Address, Rc<ObjectLayout>>,
    pending: VecDeque<Address>,
    marked_size: u64,
    loaded_page_count: usize,
    /// The marked instances of `ResolvedMethodName` that the caller has not taken yet.
    pub method_names: Vec<Object>,
    /// Whether the size limit excluded an object.
    pub is_truncated: bool,
    /// Whether a concurrent collector is moving the marked objects.
    pub has_forwarded_object: bool,
}

fn has_bit(mask: &WordMask, index: usize) -> bool {
    mask[index / 64] >> (index % 64) & 1 != 0
}

fn set_bit(mask: &mut WordMask, index: usize) {
    mask[index / 64] |= 1 << (index % 64);
}

fn get_word(bytes: &PageBytes, index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}

impl Page {
    fn new(address: Address) -> Page {
        let (starts, known, references, stored_known) = Default::default();
        let (bytes, stored_bytes) = (Box::new([0; _]), Box::new([0; _]));
        let (is_loaded, is_dirty) = (false, true);
        Page {
            address,
            bytes,
            is_loaded,
            is_dirty,
            starts,
            known,
            references,
            stored_bytes,
            stored_known,
        }
    }

    /// The number of `size` bytes at `address`, which is a multiple of `size`.
    fn read_uint(&self, address: Address, size: u64) -> u64 {
        let word = get_word(&self.bytes, (address - self.address) as usize / 8);
        word >> (address % 8 * 8) & u64::MAX >> (64 - 8 * size)
    }
}

impl HeapImage {
    pub fn new(heap_range: Range<Address>, object_size_limit: u64) -> HeapImage {
        let page_count = (heap_range.end - heap_range.start).div_ceil(PAGE_SIZE);
        let (pages, layouts, pending, method_names) = Default::default();
        HeapImage {
            heap_range,
            object_size_limit,
            pages,
            page_numbers: vec![0; page_count as usize],
            layouts,
            pending,
            marked_size: 0,
            loaded_page_count: 0,
            method_names,
            is_truncated: false,
            has_forwarded_object: false,
        }
    }

    /// Unmarks every object. Call it when objects may have moved.
    pub fn clear_marks(&mut self) {
        for page in &mut self.pages {
            (page.starts, page.known, page.references) = Default::default();
            (page.is_loaded, page.is_dirty) = (false, true);
        }
        self.pending.clear();
        self.method_names.clear();
        (self.marked_size, self.loaded_page_count) = (0, 0);
        (self.is_truncated, self.has_forwarded_object) = (false, false);
    }

    /// Call this when the address of a klass may be used again.
    pub fn clear_layouts(&mut self) {
        self.layouts.clear();
    }

    pub fn add_root(&mut self, object: Address) {
        if self.heap_range.contains(&object) && object.is_multiple_of(8) {
            self.pending.push_back(object);
        }
    }

    /// Reads every page again, and adds the new targets of references as roots. Returns false if a
    /// page is no longer mapped.
    pub fn refresh_pages(&mut self, heap: &Heap, remote: &RemoteMemory) -> bool {
        let oops = heap.configuration.oops;
        let mut addresses: Vec<_> = self.pages.iter().map(|page| page.address).collect();
        addresses.sort_unstable();
        let (mut buffer, mut targets) = (vec![[0; _]; REFRESH_PAGE_COUNT], Vec::new());
        for chunk in addresses.chunks(REFRESH_PAGE_COUNT) {
            if remote.read_ranges(chunk, RECORDED_PAGE_SIZE, buffer.as_flattened_mut())
                < chunk.len()
            {
                return false;
            }
            for (&address, current) in chunk.iter().zip::<&Vec<PageBytes>>(&buffer) {
                let index = self.page_numbers[self.get_table_index(address)] as usize - 1;
                let page = &mut self.pages[index];
                if *page.bytes == *current {
                    continue;
                }
                let previous = std::mem::replace(&mut *page.bytes, *current);
                for word in iter_word_ranges(&page.known).flatten() {
                    if get_word(&previous, word) != get_word(current, word) {
                        page.is_dirty = true;
                        let halves = (0..2).filter(|&half| has_bit(&page.references[half], word));
                        let slots = halves.map(|half| address + (8 * word + 4 * half) as u64);
                        targets.extend(slots.map(|slot| page.read_uint(slot, oops.get_width())));
                    }
                }
            }
        }
        targets.into_iter().for_each(|stored| self.add_root(oops.decode(stored)));
        true
    }

    fn get_table_index(&self, address: Address) -> usize {
        ((address - self.heap_range.start) / PAGE_SIZE) as usize
    }

    fn load_page(&mut self, remote: &RemoteMemory, address: Address) -> Option<&mut Page> {
        let table_index = self.get_table_index(address);
        let number = self.page_numbers.get_mut(table_index)?;
        if *number == 0 {
            self.pages.push(Page::new(address & !(PAGE_SIZE - 1)));
            *number = self.pages.len() as u32;
        }
        let page = &mut self.pages[*number as usize - 1];
        if !page.is_loaded {
            page.is_loaded =
                remote.read_ranges(&[page.address], RECORDED_PAGE_SIZE, &mut *page.bytes) == 1;
            self.loaded_page_count += 1;
        }
        page.is_loaded.then_some(page)
    }

    fn read_uint(&mut self, remote: &RemoteMemory, address: Address, size: u64) -> Option<u64> {
        Some(self.load_page(remote, address)?.read_uint(address, size))
    }

    /// Marks the roots and all that they reach, nearest first.
    pub fn mark_reachable(&mut self, heap: &Heap, remote: &RemoteMemory) {
        let mut regions = FxHashSet::default();
        while let Some(object) = self.pending.pop_front() {
            let is_within_limit = self.marked_size < HeapLimits::TOTAL_SIZE
                && self.loaded_page_count < MAX_PAGE_COUNT;
            self.is_truncated |= !is_within_limit;
            if is_within_limit || regions.insert(object >> REGION_SHIFT) {
                // A reference in a dead object, or one that another thread is writing, may be invalid.
                let _ = self.mark_object(heap, remote, object, is_within_limit);
            }
        }
    }

    fn get_layout(&mut self, heap: &Heap, klass: Address) -> Option<Rc<ObjectLayout>> {
        if let Some(layout) = self.layouts.get(&klass) {
            return Some(layout.clone());
        }
        let klass = heap.klasses.get(klass).ok()?;
        let slots = heap.klasses.get_slots(&klass).ok()?.iter();
        let references = slots.filter(|slot| slot.java_type.is_reference());
        let layout = Rc::new(ObjectLayout {
            reference_offsets: references.map(|slot| slot.offset).collect(),
            is_method_name: klass.printed_name == "java.lang.invoke.ResolvedMethodName",
            klass,
        });
        Some(self.layouts.entry(layout.klass.address).or_insert(layout).clone())
    }

    fn read_klass(
        &mut self,
        heap: &Heap,
        remote: &RemoteMemory,
        object: Address,
    ) -> Option<Address> {
        let header = heap.configuration.header;
        Some(header.klasses.decode(match header.compact_shift {
            Some(shift) => self.read_uint(remote, object, 8)? >> (shift & 63),
            None => self.read_uint(remote, object + 8, header.klasses.get_width())?,
        }))
    }

    fn mark_object(
        &mut self,
        heap: &Heap,
        remote: &RemoteMemory,
        object: Address,
        keeps_contents: bool,
    ) -> Option<()> {
        let (page, word) = (self.load_page(remote, object)?, (object % PAGE_SIZE / 8) as usize);
        if has_bit(&page.starts, word) {
            return Some(());
        }
        self.has_forwarded_object |= get_word(&page.bytes, word) & LOCK_BITS == FORWARDED;
        let klass = self.read_klass(heap, remote, object)?;
        let layout = self.get_layout(heap, klass)?;
        set_bit(&mut self.load_page(remote, object)?.starts, word);
        let header_size = heap.configuration.header.get_size();
        match layout.klass.shape {
            InstanceLayout::Instance { .. } if !keeps_contents => {
                self.mark_known(remote, object..object + header_size)
            }
            InstanceLayout::Instance { size } => {
                self.mark_known(remote, object..object + size)?;
                for &offset in &layout.reference_offsets {
                    self.follow_reference(heap, remote, object + u64::from(offset))?;
                }
                let build_object = || Object { address: object, klass: layout.klass.clone() };
                self.method_names.extend(layout.is_method_name.then(build_object));
                match klass == heap.configuration.class_klass {
                    true => self.mark_static_fields(heap, remote, &build_object(), size),
                    false => Some(()),
                }
            }
            InstanceLayout::Array { header_size: base, element_size } => {
                let size = base + element_size * self.read_uint(remote, object + header_size, 4)?;
                if !keeps_contents || size > self.object_size_limit {
                    return self.mark_known(remote, object..object + base);
                }
                self.mark_known(remote, object..object + size)?;
                let slots = (object + base..object + size).step_by(element_size as usize);
                (slots.take_while(|_| layout.klass.element.is_some()))
                    .try_for_each(|slot| self.follow_reference(heap, remote, slot))
            }
        }
    }

    fn mark_static_fields(
        &mut self,
        heap: &Heap,
        remote: &RemoteMemory,
        mirror: &Object,
        instance_size: u64,
    ) -> Option<()> {
        let vm = heap.klasses.vm;
        let mut read_hidden_field = |name, size| {
            self.read_uint(remote, mirror.address + vm.read_static_field(name).ok()?, size)
        };
        let size = 8 * read_hidden_field("java_lang_Class::_oop_size_offset", 4)?;
        let klass = read_hidden_field("java_lang_Class::_klass_offset", 8)?;
        if size <= instance_size || size > HeapLimits::TOTAL_SIZE {
            return Some(());
        }
        let klass = heap.klasses.get(klass).ok()?;
        self.mark_known(remote, mirror.address + instance_size..mirror.address + size)?;
        let fields = heap.klasses.get_fields(&klass).ok()?.iter().map(|info| &info.field);
        (fields.filter(|field| field.is_static && field.field_type.is_reference())).try_for_each(
            |field| self.follow_reference(heap, remote, mirror.address + u64::from(field.offset?)),
        )
    }

    fn mark_known(&mut self, remote: &RemoteMemory, range: Range<Address>) -> Option<()> {
        self.marked_size += range.end - range.start;
        let mut address = range.start;
        while address < range.end {
            let page = self.load_page(remote, address)?;
            let word = (address - page.address) / 8;
            let count = (64 - word % 64).min((range.end - address).div_ceil(8));
            page.known[word as usize / 64] |= u64::MAX >> (64 - count) << (word % 64);
            page.is_dirty = true;
            address += 8 * count;
        }
        Some(())
    }

    fn follow_reference(
        &mut self,
        heap: &Heap,
        remote: &RemoteMemory,
        slot: Address,
    ) -> Option<()> {
        let (oops, page) = (heap.configuration.oops, self.load_page(remote, slot)?);
        let offset = (slot - page.address) as usize;
        set_bit(&mut page.references[offset / 4 % 2], offset / 8);
        let target = oops.decode(page.read_uint(slot, oops.get_width()));
        self.add_root(target);
        Some(())
    }

    /// The changes since the last call of this function. No object in them is locked.
    pub fn take_deltas(&mut self, heap: &Heap) -> Vec<PageDelta> {
        let mut deltas = Vec::new();
        for page in self.pages.iter_mut().filter(|page| page.is_dirty) {
            let mut delta =
                PageDelta { address: page.address, known: page.known, ..PageDelta::default() };
            for index in iter_word_ranges(&page.known).flatten() {
                let mut word = get_word(&page.bytes, index);
                if word & LOCK_BITS != UNLOCKED && has_bit(&page.starts, index) {
                    self.has_forwarded_object |= word & LOCK_BITS == FORWARDED;
                    word = heap.unlock_mark(word).unwrap_or(UNLOCKED);
                }
                if word != get_word(&page.stored_bytes, index)
                    || !has_bit(&page.stored_known, index)
                {
                    set_bit(&mut delta.changed, index);
                    page.stored_bytes.as_chunks_mut().0[index] = word.to_le_bytes();
                    delta.bytes.extend_from_slice(&word.to_le_bytes());
                }
            }
            if !delta.bytes.is_empty() || page.known != page.stored_known {
                deltas.push(delta);
            }
            (page.stored_known, page.is_dirty) = (page.known, false);
        }
        self.remove_empty_pages();
        deltas
    }

    fn remove_empty_pages(&mut self) {
        let (start, mut kept_count) = (self.heap_range.start, 0);
        self.pages.retain(|page| {
            let is_kept = page.known != WordMask::default();
            kept_count += u32::from(is_kept);
            let number = &mut self.page_numbers[((page.address - start) / PAGE_SIZE) as usize];
            *number = if is_kept { kept_count } else { 0 };
            is_kept
        });
    }
}
