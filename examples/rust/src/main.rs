//! Minimises an energy by gradient descent from several starts, on threads that share one program.
//!
//!     cargo run -- ../ansatz.qasm "$(cat ../ising.txt)"
mod ketjit;

use ketjit::Program;

fn descend(program: &Program, start: f64) -> Result<f64, String> {
    let mut angles = vec![start; program.elements()];
    for _ in 0..500 {
        let (_, gradient) = program.value_and_gradient(&angles)?;
        for (angle, slope) in angles.iter_mut().zip(gradient) {
            *angle -= 0.2 * slope;
        }
    }
    Ok(program.value_and_gradient(&angles)?.0)
}

fn minimise(path: &str, observable: &str) -> Result<f64, String> {
    let program = &Program::compile(path, observable)?;
    std::thread::scope(|scope| {
        let searches = [0.3, 1.1, 2.0].map(|start| scope.spawn(move || descend(program, start)));
        searches
            .into_iter()
            .try_fold(f64::INFINITY, |least, search| {
                Ok(least.min(search.join().expect("a search panicked")?))
            })
    })
}

fn main() {
    let result = match &std::env::args().collect::<Vec<_>>()[..] {
        [_, path, observable] => minimise(path, observable),
        _ => Err("usage: minimise CIRCUIT OBSERVABLE".into()),
    };
    match result {
        Ok(energy) => println!("energy {energy:.9}"),
        Err(message) => {
            eprintln!("{message}");
            std::process::exit(1);
        }
    }
}
