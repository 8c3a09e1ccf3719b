//! Slices from C pointers, checked as far as they can be.

use crate::Status;
use core::ops::Range;
use core::slice;

/// The addresses of `count` values, if a slice could lie there.
fn span<T>(start: *const T, count: usize) -> Result<Range<usize>, Status> {
    if start.is_null() || !start.is_aligned() {
        return Err(Status::Pointer);
    }
    let bytes = core::alloc::Layout::array::<T>(count).map_err(|_| Status::Shape)?;
    let end = start.addr().checked_add(bytes.size());
    Ok(start.addr()..end.ok_or(Status::Shape)?)
}

/// The arrays that a call writes. Take all of them before any that it only reads.
pub struct Outputs<const N: usize>([Range<usize>; N]);

impl<const N: usize> Outputs<N> {
    /// # Safety
    ///
    /// Each pointer is null or valid for its count of floats during `'a`.
    pub unsafe fn new<'a>(
        arrays: [(*mut f32, usize); N],
    ) -> Result<(Self, [&'a mut [f32]; N]), Status> {
        let mut taken = Self([const { 0..0 }; N]);
        for (index, &(start, count)) in arrays.iter().enumerate() {
            taken.0[index] = taken.apart(start, count)?;
        }
        // SAFETY: the caller vouches for the memory, which is aligned and does not overlap.
        let slices =
            arrays.map(|(start, count)| unsafe { slice::from_raw_parts_mut(start, count) });
        Ok((taken, slices))
    }

    fn apart<T>(&self, start: *const T, count: usize) -> Result<Range<usize>, Status> {
        let span = span(start, count)?;
        let meets = |other: &Range<usize>| span.start < other.end && other.start < span.end;
        if self.0.iter().any(meets) {
            return Err(Status::Overlap);
        }
        Ok(span)
    }

    /// An array that the call reads.
    ///
    /// # Safety
    ///
    /// `start` is null or valid for `count` values during `'a`.
    pub unsafe fn input<'a, T>(&self, start: *const T, count: usize) -> Result<&'a [T], Status> {
        self.apart(start, count)?;
        // SAFETY: the caller vouches for the memory, which is aligned and which no output overlaps.
        Ok(unsafe { slice::from_raw_parts(start, count) })
    }

    /// As [`Self::input`], where null means that there is none.
    ///
    /// # Safety
    ///
    /// As for [`Self::input`].
    pub unsafe fn optional<'a, T>(
        &self,
        start: *const T,
        count: usize,
    ) -> Result<Option<&'a [T]>, Status> {
        // SAFETY: the conditions are the same.
        let read = || unsafe { self.input(start, count) };
        (!start.is_null()).then(read).transpose()
    }
}

/// A copy of the settings that `pointer` names.
///
/// # Safety
///
/// `pointer` is null or valid.
pub unsafe fn settings<T: Copy>(pointer: *const T) -> Result<T, Status> {
    span(pointer, 1)?;
    // SAFETY: the caller vouches for the memory, which is aligned.
    Ok(unsafe { pointer.read() })
}
