//! Making field names distinct.

use std::collections::HashMap;

/// Gives a name that repeats a number: `a`, `a_2`, `a_3`.
pub fn unique_names(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut names: Vec<String> = names.into_iter().collect();
    let mut uses: HashMap<String, usize> = names.iter().map(|name| (name.clone(), 0)).collect();
    for name in &mut names {
        let mut number = uses[name] + 1;
        while number > 1 && uses.contains_key(&format!("{name}_{number}")) {
            number += 1;
        }
        uses.insert(name.clone(), number);
        if number > 1 {
            *name = format!("{name}_{number}");
            uses.insert(name.clone(), 1);
        }
    }
    names
}
