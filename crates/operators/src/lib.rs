//! The operators.

mod branch;
mod builder;
mod connections;
mod deduplicate;
mod drop;
mod enumerate;
mod filter;
mod flatten;
mod head;
mod io;
mod measure;
mod normalize;
mod parse;
mod rename;
mod sample;
mod select;
mod set;
mod show;
mod sort;
mod summarize;
mod tail;
mod top;
mod unflatten;
mod unroll;

use weir_api::OperatorDef;

pub fn operators() -> Vec<OperatorDef> {
    vec![
        io::from(),
        io::to(),
        io::load(),
        io::save(),
        io::read(),
        io::write(),
        io::decompress(),
        io::compress(),
        filter::definition(),
        set::definition(),
        select::definition(),
        drop::definition(),
        rename::definition(),
        summarize::definition(),
        sort::definition(),
        head::definition(),
        tail::definition(),
        top::top(),
        top::rare(),
        deduplicate::definition(),
        sample::definition(),
        enumerate::definition(),
        flatten::definition(),
        unflatten::definition(),
        unroll::definition(),
        parse::definition(),
        normalize::definition(),
        connections::definition(),
        branch::conditional(),
        branch::fork(),
        branch::discard(),
        measure::definition(),
        show::definition(),
    ]
}
