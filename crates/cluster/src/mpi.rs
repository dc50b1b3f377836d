//! The few calls of MPI that feedbench makes, none of which waits for another host.
//!
//! The library is loaded at run time. Open MPI's handles are addresses, as are those of MPI 5's standard
//! ABI, and MPICH's are `int`s;
//! on the 64-bit little-endian machines that feedbench runs on, a `usize` passes for either.
#![allow(unsafe_code)]

use crate::CHANNELS;
use crate::launcher::{Kind, Launcher};
use feedbench_core::{Error, Result};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

const _: () = assert!(cfg!(target_endian = "little") && size_of::<usize>() == 8);

const LIBRARY_VARIABLE: &str = "FEEDBENCH_MPI_LIBRARY";
const TAG: c_int = 1;

type Handle = usize;
pub type Values = [i64; 4];

/// An `MPI_Status` that is larger than either family's, and aligned for Open MPI's.
#[derive(Default)]
#[repr(C, align(8))]
struct Status([c_int; 16]);

#[derive(Clone, Copy)]
struct Constants {
    world: Handle,
    byte: Handle,
    int64: Handle,
    max: Handle,
    errors_return: Handle,
    any_source: c_int,
    thread_funneled: c_int,
    /// The index of `MPI_SOURCE` in a status.
    source_field: usize,
}

const MPICH: Constants = Constants {
    world: 0x4400_0000,
    byte: 0x4c00_010d,
    int64: 0x4c00_083a,
    max: 0x5800_0001,
    errors_return: 0x5400_0001,
    any_source: -2,
    thread_funneled: 1,
    source_field: 2,
};

const STANDARD_ABI: Constants = Constants {
    world: 0x101,
    byte: 0x247,
    int64: 0x258,
    max: 0x23,
    errors_return: 0x143,
    any_source: -1,
    thread_funneled: 1024,
    source_field: 0,
};

/// A library of MPI 5 with an ABI of its own has the function too, and gives -1.
fn has_standard_abi(library: &Library) -> bool {
    type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let mut major = -1;
    let mut minor = -1;
    // SAFETY: this is the standard's signature, and it may be called before MPI has started.
    unsafe { library.get::<GetVersion>(b"MPI_Abi_get_version") }
        .is_ok_and(|get_version| unsafe { get_version(&mut major, &mut minor) } == 0 && major >= 1)
}

fn open_mpi_constants(library: &Library) -> Option<Constants> {
    let address = |name: &str| {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { library.get::<*mut c_void>(format!("ompi_mpi_{name}").as_bytes()) };
        symbol.ok().map(|symbol| symbol.into_raw() as Handle)
    };
    Some(Constants {
        world: address("comm_world")?,
        byte: address("byte")?,
        int64: address("int64_t")?,
        max: address("op_max")?,
        errors_return: address("errors_return")?,
        any_source: -1,
        thread_funneled: 1,
        source_field: 0,
    })
}

/// Open MPI 4 hands its remarks on a lost host or an abort to the launcher, which can crash on them
/// under PMIx 4. Rank 0 would then die before it has saved the record. feedbench names such a host
/// itself, so the remarks are turned off. Its setting for that would also hide why a start failed.
fn silence_open_mpi(library: &Library) {
    // SAFETY: the symbol is a C `bool`.
    if let Ok(is_quiet) = unsafe { library.get::<*mut bool>(b"orte_execute_quiet") } {
        // SAFETY: the library only reads it once it has started.
        unsafe { is_quiet.write_volatile(true) };
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the standard's signatures, and the library is never unloaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    MPI_Init_thread(*mut c_int, *mut c_void, c_int, *mut c_int);
    MPI_Comm_set_errhandler(Handle, Handle);
    MPI_Comm_dup(Handle, *mut Handle);
    MPI_Comm_rank(Handle, *mut c_int);
    MPI_Comm_size(Handle, *mut c_int);
    MPI_Isend(*const u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    MPI_Iprobe(c_int, c_int, Handle, *mut c_int, *mut Status);
    MPI_Get_count(*const Status, Handle, *mut c_int);
    MPI_Irecv(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    MPI_Iallreduce(*const Values, *mut Values, c_int, Handle, Handle, Handle, *mut Handle);
    MPI_Test(*mut Handle, *mut c_int, *mut Status);
    MPI_Finalize();
    MPI_Abort(Handle, c_int);
}

macro_rules! call {
    ($mpi:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: the handles are the library's own. Each pointer is to a local that outlasts the
        // call, or into the heap of a `Pending` that `Mpi` keeps until its request has ended.
        match unsafe { ($mpi.functions.$name)($($argument),*) } {
            0 => Ok(()),
            code => Err(Error::failed(format!("{} failed with code {code}", stringify!($name)))),
        }
    };
}

/// A request, and the memory that the library uses for it.
struct Pending<T> {
    request: Handle,
    peer: usize,
    memory: T,
}

/// The library must be called only from the thread that initialised it.
pub struct Mpi {
    pub rank: usize,
    pub size: usize,
    functions: Functions,
    constants: Constants,
    sends: Vec<Pending<Vec<u8>>>,
    /// The receives are kept in the order in which they were matched.
    receives: Vec<Pending<Vec<u8>>>,
    /// Reductions on one communicator must begin in the same order on all hosts, which jobs that
    /// run side by side cannot promise. So each channel has a communicator of its own.
    communicators: [Handle; CHANNELS],
    reductions: [Option<Pending<Box<[Values; 2]>>>; CHANNELS],
    _not_send: std::marker::PhantomData<*const ()>,
}

fn load(launcher: &Launcher) -> Result<(String, Library), String> {
    let chosen = std::env::var(LIBRARY_VARIABLE).ok().filter(|name| !name.is_empty());
    let names = chosen.map_or_else(|| launcher.libraries(), |name| vec![name]);
    let mut reasons = Vec::new();
    for name in names {
        // SAFETY: an MPI library's initialisers are fit to run on any thread. Open MPI's
        // components look its symbols up globally.
        match unsafe { Library::open(Some(&name), RTLD_NOW | RTLD_GLOBAL) } {
            Ok(library) => return Ok((name, library)),
            Err(error) => reasons.push(error.to_string()),
        }
    }
    Err(reasons.swap_remove(0))
}

impl Mpi {
    /// Waits for all the launcher's processes.
    pub fn start(launcher: &Launcher) -> Result<&'static mut Self> {
        if launcher.kind == Kind::SrunWithoutMpi {
            return Err(Error::input(
                "srun started several processes without MPI; give it --mpi=pmix for Open MPI, or \
                 --mpi=pmi2 for MPICH",
            ));
        }
        let unusable = |why: String| {
            Error::input(format!(
                "a launcher started several processes, and there is no usable MPI library: {why}; \
                 put the launcher's own on LD_LIBRARY_PATH, or name it in {LIBRARY_VARIABLE}"
            ))
        };
        let (name, library) = load(launcher).map_err(unusable)?;
        let library: &'static Library = Box::leak(Box::new(library));
        let constants = match open_mpi_constants(library) {
            _ if has_standard_abi(library) => STANDARD_ABI,
            Some(constants) => constants,
            None if launcher.kind == Kind::OpenMpi => {
                return Err(unusable(format!("{name} is not Open MPI's, and the launcher is")));
            }
            None => MPICH,
        };
        // It is never dropped, so that the memory of requests that never complete stays valid.
        let mpi = Box::leak(Box::new(Self {
            rank: 0,
            size: 0,
            functions: Functions::find(library).map_err(|error| unusable(error.to_string()))?,
            constants,
            sends: Vec::new(),
            receives: Vec::new(),
            communicators: [0; CHANNELS],
            reductions: Default::default(),
            _not_send: std::marker::PhantomData,
        }));
        let Constants { world, errors_return, thread_funneled, .. } = mpi.constants;
        let mut provided = 0;
        let mut rank = 0;
        let mut size = 0;
        call!(mpi.MPI_Init_thread(null_mut(), null_mut(), thread_funneled, &mut provided))?;
        call!(mpi.MPI_Comm_set_errhandler(world, errors_return))?;
        call!(mpi.MPI_Comm_rank(world, &mut rank))?;
        call!(mpi.MPI_Comm_size(world, &mut size))?;
        mpi.rank = rank as usize;
        mpi.size = size as usize;
        if launcher.size.is_some_and(|size| size != mpi.size) || launcher.rank != mpi.rank {
            mpi.finalize();
            return Err(unusable(format!(
                "{name} does not find the other processes, so it is not the launcher's (or srun \
                 needs another --mpi=)"
            )));
        }
        for channel in 0..CHANNELS {
            let mut copy = 0;
            call!(mpi.MPI_Comm_dup(world, &mut copy))?;
            mpi.communicators[channel] = copy;
        }
        silence_open_mpi(library);
        Ok(mpi)
    }

    fn is_complete(&self, request: &mut Handle) -> Result<bool> {
        let mut ended = 0;
        call!(self.MPI_Test(request, &mut ended, &mut Status::default())).map(|()| ended != 0)
    }

    pub fn send(&mut self, peer: usize, memory: Vec<u8>) -> Result<()> {
        let Constants { byte, world, .. } = self.constants;
        let mut request = 0;
        let len = memory.len().try_into().map_err(|_| Error::failed("a message is too large"))?;
        call!(self.MPI_Isend(memory.as_ptr(), len, byte, peer as c_int, TAG, world, &mut request))?;
        self.sends.push(Pending { request, peer, memory });
        Ok(())
    }

    /// Returns true if all sends have completed.
    pub fn flush(&mut self) -> Result<bool> {
        for index in (0..self.sends.len()).rev() {
            let mut request = self.sends[index].request;
            if self.is_complete(&mut request)? {
                self.sends.swap_remove(index);
            }
        }
        Ok(self.sends.is_empty())
    }

    /// Returns a whole message and its sender, if one has arrived. Each sender's come in order.
    pub fn receive(&mut self) -> Result<Option<(usize, Vec<u8>)>> {
        let Constants { byte, world, any_source, source_field, .. } = self.constants;
        let mut status = Status::default();
        let mut found = 0;
        let mut len = 0;
        let mut request = 0;
        call!(self.MPI_Iprobe(any_source, TAG, world, &mut found, &mut status))?;
        if found != 0 {
            call!(self.MPI_Get_count(&status, byte, &mut len))?;
            let source = status.0[source_field];
            let mut memory = vec![0; len as usize];
            call!(self.MPI_Irecv(
                memory.as_mut_ptr(),
                len,
                byte,
                source,
                TAG,
                world,
                &mut request
            ))?;
            self.receives.push(Pending { request, peer: source as usize, memory });
        }
        for index in 0..self.receives.len() {
            let Pending { mut request, peer, .. } = self.receives[index];
            let is_next = self.receives[..index].iter().all(|earlier| earlier.peer != peer);
            if is_next && self.is_complete(&mut request)? {
                return Ok(Some((peer, self.receives.remove(index).memory)));
            }
        }
        Ok(None)
    }

    pub fn is_reducing(&self, channel: usize) -> bool {
        self.reductions[channel].is_some()
    }

    /// Begins to find the largest of each value over all processes.
    pub fn begin_max(&mut self, channel: usize, values: Values) -> Result<()> {
        assert!(!self.is_reducing(channel));
        let Constants { int64, max, .. } = self.constants;
        let comm = self.communicators[channel];
        let mut request = 0;
        let memory = Box::new([values; 2]);
        let pending = self.reductions[channel].insert(Pending { request, peer: 0, memory });
        let own = &raw const pending.memory[0];
        let all = &raw mut pending.memory[1];
        let count = values.len() as c_int;
        call!(self.MPI_Iallreduce(own, all, count, int64, max, comm, &mut request))?;
        self.reductions[channel].iter_mut().for_each(|pending| pending.request = request);
        Ok(())
    }

    pub fn end_max(&mut self, channel: usize) -> Result<Option<Values>> {
        let Some(Pending { mut request, .. }) = self.reductions[channel] else { return Ok(None) };
        let ended = self.is_complete(&mut request)?;
        Ok(self.reductions[channel].take_if(|_| ended).map(|pending| pending.memory[1]))
    }

    pub fn finalize(&mut self) {
        let _ = call!(self.MPI_Finalize());
    }

    /// Has the launcher end every process.
    pub fn abort(&mut self, exit_code: u8) {
        let _ = call!(self.MPI_Abort(self.constants.world, exit_code.into()));
    }
}
