//! Recall by the plainest brute force, with none of feedbench's code or ground truth.

use std::path::Path;

fn read_fbin(path: &Path) -> Vec<Vec<f64>> {
    let bytes = std::fs::read(path).unwrap();
    let words = bytes.as_chunks::<4>().0;
    let rows = words[2..].chunks(u32::from_le_bytes(words[1]) as usize);
    rows.map(|row| row.iter().map(|&word| f32::from_le_bytes(word).into()).collect()).collect()
}

/// In percent, by cosine, for a dataset's folder and a file that `--save-answers` wrote.
pub fn recall_of_answers(dataset: &Path, answers: &Path) -> f64 {
    let [vectors, queries] =
        ["vectors.fbin", "queries.fbin"].map(|name| read_fbin(&dataset.join(name)));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let text = std::fs::read_to_string(answers).unwrap();
    let mut found = 0;
    let mut due = 0;
    let top_k = text.lines().next().unwrap().matches(',').count();
    for line in text.lines().skip(1) {
        let numbers: Vec<usize> = line.split(',').map(|number| number.parse().unwrap()).collect();
        let cosine =
            |vector: &Vec<f64>| dot(vector, &queries[numbers[0]]) / dot(vector, vector).sqrt();
        let mut ranked: Vec<(f64, usize)> = vectors.iter().map(cosine).zip(0..).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        found += ranked[..top_k].iter().filter(|near| numbers[1..].contains(&near.1)).count();
        due += top_k;
    }
    100.0 * found as f64 / due as f64
}
