//! A dump of one method with nothing else of its run, as when a user prints just that one.

use reheat::internals::model::{Header, Method, VmProcess};
use reheat::internals::read::{Dump, InputFormat, ReadError};

pub fn alone(whole: &Dump, index: usize) -> Dump {
    build_dump(whole.method(index).unwrap(), VmProcess::default())
}

pub fn build_dump(mut method: Method, run: VmProcess) -> Dump {
    method.header.run = 0;
    Dump::from_format("alone", Box::new(Alone([method.header.clone()], [run], method)))
}

struct Alone([Header; 1], [VmProcess; 1], Method);

impl InputFormat for Alone {
    fn headers(&self) -> &[Header] {
        &self.0
    }

    fn runs(&self) -> &[VmProcess] {
        &self.1
    }

    fn method(&self, _: usize) -> Result<Method, ReadError> {
        Ok(self.2.clone())
    }
}
