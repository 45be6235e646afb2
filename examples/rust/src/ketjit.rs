//! A safe wrapper for the few functions of ketjit.h that the example needs.
use std::ffi::{c_void, CStr, CString};
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

type Raw = *mut c_void;

#[rustfmt::skip]
extern "C" {
    fn kj_error_message(error: Raw) -> *const c_char;
    fn kj_error_free(error: Raw);
    fn kj_circuit_load(path: *const c_char, circuit: *mut Raw, error: *mut Raw) -> i32;
    fn kj_circuit_parameters(circuit: Raw) -> u32;
    fn kj_circuit_parameter_shape(circuit: Raw, parameter: u32, rank: *mut u32) -> *const u64;
    fn kj_circuit_free(circuit: Raw);
    fn kj_observable_create(observable: *mut Raw, error: *mut Raw) -> i32;
    fn kj_observable_add_text(observable: Raw, scale: f64, text: *const u8, length: u64, name: *const c_char,
                              error: *mut Raw) -> i32;
    fn kj_observable_free(observable: Raw);
    fn kj_compile(circuit: Raw, observables: *const Raw, count: u32, options: Raw, program: *mut Raw,
                  error: *mut Raw) -> i32;
    fn kj_program_free(program: Raw);
    fn kj_call_create(call: *mut Raw, error: *mut Raw) -> i32;
    fn kj_call_bind(call: Raw, parameter: u32, values: *const f64, length: u64, stride: u64,
                    error: *mut Raw) -> i32;
    fn kj_call_free(call: Raw);
    fn kj_program_jacobian(program: Raw, call: Raw, values: *mut f64, values_length: u64, jacobian: *mut f64,
                           length: u64, error: *mut Raw) -> i32;
}

unsafe fn check(function: impl FnOnce(*mut Raw) -> i32) -> Result<(), String> {
    let mut error = null_mut();
    if function(&mut error) == 0 {
        return Ok(());
    }
    let message = CStr::from_ptr(kj_error_message(error))
        .to_string_lossy()
        .into_owned();
    kj_error_free(error);
    Err(message)
}

struct Handle(Raw, unsafe extern "C" fn(Raw));

impl Handle {
    unsafe fn new(
        free: unsafe extern "C" fn(Raw),
        create: impl FnOnce(*mut Raw, *mut Raw) -> i32,
    ) -> Result<Self, String> {
        let mut raw = null_mut();
        check(|error| create(&mut raw, error))?;
        Ok(Self(raw, free))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { self.1(self.0) }
    }
}

pub struct Program {
    handle: Handle,
    sizes: Vec<usize>,
}

// Any number of threads may run one program.
unsafe impl Sync for Program {}

unsafe fn parameter_size(circuit: &Handle, parameter: u32) -> usize {
    let mut rank = 0;
    let shape = kj_circuit_parameter_shape(circuit.0, parameter, &mut rank);
    (0..rank as usize)
        .map(|axis| *shape.add(axis) as usize)
        .product()
}

impl Program {
    pub fn compile(path: &str, text: &str) -> Result<Self, String> {
        let path = CString::new(path).map_err(|fault| fault.to_string())?;
        unsafe {
            let circuit = Handle::new(kj_circuit_free, |made, error| {
                kj_circuit_load(path.as_ptr(), made, error)
            })?;
            let observable = Handle::new(kj_observable_free, |made, error| {
                kj_observable_create(made, error)
            })?;
            check(|error| {
                kj_observable_add_text(
                    observable.0,
                    1.0,
                    text.as_ptr(),
                    text.len() as u64,
                    null(),
                    error,
                )
            })?;
            let handle = Handle::new(kj_program_free, |made, error| {
                kj_compile(circuit.0, &observable.0, 1, null_mut(), made, error)
            })?;
            let parameters = 0..kj_circuit_parameters(circuit.0);
            let sizes = parameters.map(|i| parameter_size(&circuit, i)).collect();
            Ok(Self { handle, sizes })
        }
    }

    pub fn elements(&self) -> usize {
        self.sizes.iter().sum()
    }

    pub fn value_and_gradient(&self, mut angles: &[f64]) -> Result<(f64, Vec<f64>), String> {
        assert_eq!(angles.len(), self.elements());
        let (mut value, mut gradient) = (0.0, vec![0.0; angles.len()]);
        unsafe {
            let call = Handle::new(kj_call_free, |made, error| kj_call_create(made, error))?;
            for (parameter, &size) in (0..).zip(&self.sizes) {
                check(|error| {
                    kj_call_bind(call.0, parameter, angles.as_ptr(), size as u64, 0, error)
                })?;
                angles = &angles[size..];
            }
            let (results, length) = (gradient.as_mut_ptr(), gradient.len() as u64);
            check(|error| {
                kj_program_jacobian(self.handle.0, call.0, &mut value, 1, results, length, error)
            })?;
        }
        Ok((value, gradient))
    }
}
