//! Loads, stores and atomics.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use tollgate_backends::host::atomic_ordering;
use tollgate_runtime::{Decorators, Place, Ref};

use super::code::{Address, Operand, Order, Register};
use super::execute::{Result, Thread};
use crate::machine::Cell;

/// A place that has passed its checks.
enum Found<'a> {
    /// A global that is not a reference, of which the runtime knows nothing.
    Scalar(&'a AtomicI64),
    Managed(Place<'a>),
}

impl Order {
    #[inline(always)]
    fn decorators(self, one_way: Decorators) -> Decorators {
        match self {
            Self::Plain => Decorators::PLAIN,
            Self::OneWay => one_way,
            Self::SeqCst => Decorators::PLAIN.seq_cst(),
        }
    }
}

impl Thread<'_> {
    #[inline(always)]
    fn find(&self, address: &Address) -> Result<Found<'_>> {
        Ok(Found::Managed(match *address {
            Address::Cell(Cell::Scalar(index)) => return Ok(Found::Scalar(&self.machine.layout().scalars[index])),
            Address::Cell(Cell::Root(index)) => self.machine.layout().roots.place(self.mutator, index),
            Address::Field(object, field) => self.not_null(object)?.field(field),
            // A negative index becomes one that no array has.
            Address::Element(array, index) => self.not_null(array)?.element(self.int(index) as usize)?,
        }))
    }

    /// A place that holds a reference.
    #[inline(always)]
    pub fn slot(&self, address: &Address) -> Result<Place<'_>> {
        let Found::Managed(place) = self.find(address)? else { unreachable!("a reference is in the heap or a root") };
        Ok(place)
    }

    #[inline(always)]
    pub fn load(&self, address: &Address, order: Order) -> Result<i64> {
        let decorators = order.decorators(Decorators::PLAIN.acquire());
        Ok(match self.find(address)? {
            Found::Scalar(cell) => cell.load(atomic_ordering(decorators.ordering)),
            Found::Managed(place) => place.load_int(decorators),
        })
    }

    #[inline(always)]
    pub fn load_object(&self, address: &Address, order: Order) -> Result<Option<Ref<'_>>> {
        Ok(self.slot(address)?.load_ref(order.decorators(Decorators::PLAIN.acquire())))
    }

    #[inline(always)]
    pub fn store(&self, address: &Address, value: i64, order: Order) -> Result {
        let decorators = order.decorators(Decorators::PLAIN.release());
        match self.find(address)? {
            Found::Scalar(cell) => cell.store(value, atomic_ordering(decorators.ordering)),
            Found::Managed(place) => place.store_int(value, decorators),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn store_object(&self, address: &Address, value: Option<Ref<'_>>, order: Order) -> Result {
        self.slot(address)?.store_ref(value, order.decorators(Decorators::PLAIN.release()));
        Ok(())
    }

    /// Says whether it stored, and puts the old value in `to` if there is such a register.
    pub fn compare_exchange(&mut self, to: Option<Register>, address: &Address, values: [Operand; 2]) -> Result<bool> {
        match values {
            [Operand::Scalar(old), Operand::Scalar(new)] => {
                let (old, new) = (self.int(old), self.int(new));
                let result @ (Ok(was) | Err(was)) = match self.find(address)? {
                    Found::Scalar(cell) => cell.compare_exchange(old, new, SeqCst, SeqCst),
                    Found::Managed(place) => place.compare_exchange_int(old, new),
                };
                to.inspect(|&to| self.set_int(to, was));
                Ok(result.is_ok())
            }
            [Operand::Object(old), Operand::Object(new)] => {
                let result @ (Ok(was) | Err(was)) =
                    self.slot(address)?.compare_exchange_ref(self.object(old), self.object(new));
                to.inspect(|&to| self.set_object(to, was));
                Ok(result.is_ok())
            }
            _ => unreachable!("both values have the type of the place"),
        }
    }

    pub fn exchange(&mut self, to: Register, address: &Address, new: Operand) -> Result {
        match new {
            Operand::Scalar(new) => {
                let was = match self.find(address)? {
                    Found::Scalar(cell) => cell.swap(self.int(new), SeqCst),
                    Found::Managed(place) => place.exchange_int(self.int(new)),
                };
                self.set_int(to, was);
            }
            Operand::Object(new) => self.set_object(to, self.slot(address)?.exchange_ref(self.object(new))),
        }
        Ok(())
    }

    pub fn fetch_add(&self, address: &Address, amount: i64) -> Result<i64> {
        Ok(match self.find(address)? {
            Found::Scalar(cell) => cell.fetch_add(amount, SeqCst),
            Found::Managed(place) => place.fetch_add(amount),
        })
    }
}
