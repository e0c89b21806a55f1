//! Turning a block into nodes, and the operators that only decide how their blocks run.
//!
//! A sink stays with the engine. The node in its place marks events with the number of a route, and they leave
//! the operator for an `if` behind it that takes them to the sink.

pub mod by;
pub mod catch;
mod chain;
mod keys;
mod plain;

use std::any::Any;

use chain::{Body, Branch, Chain, Fork};
use plain::{Foreign, Route, Stateless};
use weir_api::{Args, Block, Diagnostic, Expr, Options, Param, Result, Routes, Span, Stage, Step};

use crate::node::Node;
use crate::stream::{Stream, boxed_step};

/// As a flattened field, it compiles the operator's blocks.
pub struct Compiler {
    routes: Routes,
    span: Span,
    /// The steps that follow the operator.
    exits: Vec<Step>,
    /// A block has an operator of this crate, which may reject events.
    pub has_streams: bool,
}

impl Options for Compiler {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Vec::new()
    }

    fn bind(args: &Args) -> Result<Self> {
        Ok(Self { routes: args.scope.routes(), span: args.span, exits: Vec::new(), has_streams: false })
    }
}

impl Compiler {
    /// Also returns whether no event comes out of its end.
    pub fn body(&mut self, block: Block) -> Result<(Box<dyn Node>, bool)> {
        let (node, ends) = self.chain(block)?;
        Ok((if node.traits().routes { Box::new(Body(node)) } else { node }, ends))
    }

    /// The number that events must carry to go through this block, behind the operator.
    pub fn route(&mut self, block: Block) -> Result<u8> {
        let number = self.routes.next()?;
        let condition = Expr::route(number, self.span).into();
        self.exits.push(Step::Branch { condition, then: block, otherwise: Block::default() });
        Ok(number)
    }

    pub fn steps(self, root: Box<dyn Node>, ends: bool) -> Vec<Step> {
        [boxed_step(root)].into_iter().chain(self.exits).chain(ends.then_some(Step::Discard)).collect()
    }

    fn chain(&mut self, block: Block) -> Result<(Box<dyn Node>, bool)> {
        let (mut nodes, mut stages, mut ends) = (Vec::<Box<dyn Node>>::new(), block.0.into_iter(), false);
        while let Some(Stage { step, name, span }) = stages.next() {
            if ends {
                return Err(Diagnostic::error(format!("no events reach `{name}`"))
                    .at(span)
                    .help("to keep the events, put the sink in `fork { … }`"));
            }
            nodes.push(match step {
                Step::Transform(transform) => Box::new(Stateless(transform)),
                Step::Ordered(operator) if (&*operator as &dyn Any).is::<Stream>() => {
                    self.has_streams = true;
                    (operator as Box<dyn Any>).downcast::<Stream>().expect("it is one").0.root
                }
                Step::Ordered(operator) => Box::new(Foreign(operator)),
                Step::Branch { condition, then, otherwise } => {
                    let ((then, first), (otherwise, second)) = (self.chain(then)?, self.chain(otherwise)?);
                    ends = first && second;
                    Box::new(Branch { condition, arms: Chain(vec![then, otherwise]) })
                }
                Step::Fork(block) => match self.chain(block)? {
                    (side, true) => Box::new(Fork(side)),
                    _ => {
                        let error = Diagnostic::error("the events of this `fork` go nowhere").at(span);
                        return Err(error.help("end it in a sink, such as `to FILE`"));
                    }
                },
                Step::Discard => {
                    ends = true;
                    Box::new(Route(None))
                }
                step => {
                    let rest = [Stage { step, name, span }].into_iter().chain(stages.by_ref()).collect();
                    ends = true;
                    Box::new(Route(Some(self.route(Block(rest))?)))
                }
            });
        }
        Ok((if nodes.len() == 1 { nodes.remove(0) } else { Box::new(Chain(nodes)) }, ends))
    }
}
