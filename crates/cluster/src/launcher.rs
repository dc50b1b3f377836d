//! What a launcher tells its processes before MPI is loaded.

/// A command that feedbench starts must not take itself for one of the launcher's processes.
pub const LAUNCHER_VARIABLES: [&str; 4] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "PMIX_RANK"];

const OPEN_MPI: [&str; 2] = ["libmpi.so.40", "libmpi.so.20"];
/// MPICH, Intel MPI and MVAPICH; Debian's name for it; Cray's.
const MPICH: [&str; 3] = ["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    OpenMpi,
    /// MPICH's launcher, or `srun --mpi=pmi2`.
    Pmi,
    /// `srun --mpi=none`, under which no library can find the other processes.
    SrunWithoutMpi,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launcher {
    pub rank: usize,
    /// This is `None` under PMIx alone, which does not give the number of processes.
    pub size: Option<usize>,
    pub(crate) kind: Kind,
}

/// Returns the library that was installed with whichever of these daemons started this process,
/// perhaps through a shell. The library of a Python environment is on no search path.
fn library_beside(daemons: &[&str], name: &str) -> Option<String> {
    let parent_of = |process: &String| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_string()))
    };
    let daemon = std::iter::successors(Some("self".into()), parent_of)
        .filter_map(|process| std::fs::read_link(format!("/proc/{process}/exe")).ok())
        .find(|program| daemons.iter().any(|daemon| program.ends_with(daemon)))?;
    let library = daemon.parent()?.with_file_name("lib").join(name);
    library.exists().then(|| library.to_string_lossy().into())
}

impl Launcher {
    pub fn detect() -> Option<Self> {
        let variable = |name: &str| std::env::var(name).ok();
        let mut launcher = Self::from_variables(|name| variable(name)?.parse().ok())?;
        let has_no_pmi = variable("PMIX_RANK").is_none()
            && variable("SLURM_MPI_TYPE").is_none_or(|kind| kind == "none");
        if launcher.kind == Kind::Other && has_no_pmi {
            launcher.kind = Kind::SrunWithoutMpi;
        }
        Some(launcher)
    }

    /// An mpirun within a Slurm job leaves Slurm's variables set, so its own come first.
    fn from_variables(number: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let [open_mpi, pmi, slurm, pmix] = LAUNCHER_VARIABLES;
        let by =
            |size, rank, kind| Some(Self { size: Some(number(size)?), rank: number(rank)?, kind });
        by(open_mpi, "OMPI_COMM_WORLD_RANK", Kind::OpenMpi)
            .or_else(|| by(pmi, "PMI_RANK", Kind::Pmi))
            .or_else(|| by(slurm, "SLURM_PROCID", Kind::Other))
            .or_else(|| Some(Self { rank: number(pmix)?, size: None, kind: Kind::Other }))
    }

    pub fn is_alone(&self) -> bool {
        self.size == Some(1)
    }

    /// Returns the names of the MPI libraries to try, the likeliest first.
    pub(crate) fn libraries(&self) -> Vec<String> {
        let usual: Vec<&str> = match self.kind {
            Kind::OpenMpi => OPEN_MPI.into(),
            Kind::Pmi => MPICH.into_iter().chain(OPEN_MPI).collect(),
            Kind::SrunWithoutMpi | Kind::Other => OPEN_MPI.into_iter().chain(MPICH).collect(),
        };
        let own = match self.kind {
            Kind::OpenMpi => {
                library_beside(&["prted", "prterun", "prte", "orted", "orterun"], OPEN_MPI[0])
            }
            Kind::Pmi => library_beside(&["hydra_pmi_proxy"], MPICH[0]),
            Kind::SrunWithoutMpi | Kind::Other => None,
        };
        own.into_iter().chain(usual.into_iter().map(String::from)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(variables: &[(&str, usize)]) -> Option<(usize, Option<usize>)> {
        let number = |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1);
        Launcher::from_variables(number).map(|launcher| (launcher.rank, launcher.size))
    }

    #[test]
    fn a_batch_script_is_not_launched_but_its_steps_are() {
        let batch = [("SLURM_PROCID", 0), ("SLURM_NTASKS", 4)];
        assert_eq!(found(&batch), None);
        let step = [("SLURM_PROCID", 1), ("SLURM_STEP_NUM_TASKS", 3)];
        assert_eq!(found(&step), Some((1, Some(3))));
        let within = [step[0], step[1], ("PMI_RANK", 2), ("PMI_SIZE", 4)];
        assert_eq!(found(&within), Some((2, Some(4))));
    }
}
