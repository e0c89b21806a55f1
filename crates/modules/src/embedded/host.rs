//! All that embedded code can reach of the world: its own folder, the log, and the hosts that its manifest lists.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use reqwest::{Client, Method, Url};
use rquickjs::context::EvalOptions;
use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::Declared;
use rquickjs::{Ctx, Exception, Function, Object, Result, TypedArray, Value};
use weir_net::{Tls, block_on, fault, http};

use super::limits::Limits;
use crate::module::Module;
use crate::script;

/// The global under which the sandbox keeps what gives the text of an imported file.
const SOURCE_OF: &str = "__weirSourceOf";

pub struct Host {
    pub module: Arc<Module>,
    pub limits: Rc<Limits>,
    pub client: OnceCell<Client>,
}

type Bytes<'js> = TypedArray<'js, u8>;

fn throw(ctx: &Ctx, message: &str) -> rquickjs::Error {
    Exception::throw_message(ctx, message)
}

fn bytes_of(array: &Bytes) -> Vec<u8> {
    // SAFETY: no JavaScript runs while they are copied.
    unsafe { array.as_bytes() }.unwrap_or_default().to_vec()
}

pub fn evaluate<'js>(ctx: Ctx<'js>, source: String, name: String) -> Result<Value<'js>> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(name));
    ctx.eval_with_options(source, options)
}

impl Host {
    /// The functions that the sandbox is built on. The module's code never sees them.
    pub fn natives<'js>(self: &Rc<Self>, ctx: &Ctx<'js>) -> Result<Object<'js>> {
        let natives = Object::new(ctx.clone())?;
        macro_rules! native {
            ($name:literal, $host:pat, $function:expr) => {{
                let $host = self.clone();
                natives.set($name, Function::new(ctx.clone(), $function)?)?;
            }};
        }
        native!("log", host, move |text: String| host.module.log(&text));
        native!("evaluate", _, evaluate);
        native!("resolve", host, move |ctx: Ctx<'js>, from: String, name: String| host
            .resolve(&ctx, &from, &name));
        native!("exists", host, move |path: String| host
            .inside(Path::new(&path))
            .is_some_and(|path| path.exists()));
        native!("read", host, move |ctx: Ctx<'js>, path: String| Bytes::new_copy(
            ctx.clone(),
            host.read(&ctx, &path)?
        ));
        native!("encode", _, |ctx: Ctx<'js>, text: String| Bytes::new_copy(ctx, text));
        native!("decode", _, |bytes: Bytes<'js>| String::from_utf8_lossy(&bytes_of(&bytes)).into_owned());
        native!("toBase64", _, |bytes: Bytes<'js>| weir_api::json::base64(&bytes_of(&bytes)));
        native!("fromBase64", _, |ctx: Ctx<'js>, text: String| {
            let lenient = base64::engine::general_purpose::NO_PAD.with_decode_allow_trailing_bits(true);
            let engine = base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, lenient);
            Bytes::new_copy(ctx, engine.decode(text).unwrap_or_default())
        });
        native!("fetch", host, move |ctx: Ctx<'js>, request: Object<'js>| host.fetch(ctx, &request));
        Ok(natives)
    }

    /// The path, if it is in the module's folder both as it is written and with its links followed.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let folder = &self.module.manifest.folder;
        let mut plain = PathBuf::new();
        for part in folder.join(path).components() {
            if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
        }
        let is_own = plain.starts_with(folder)
            && plain.canonicalize().ok().is_none_or(|real| real.starts_with(folder));
        is_own.then_some(plain)
    }

    fn read(&self, ctx: &Ctx, path: &str) -> Result<Vec<u8>> {
        let manifest = &self.module.manifest;
        // A lone script's folder is not its own: it may be the user's home.
        let is_own =
            |path: &PathBuf| *path == manifest.entry || !manifest.is_lone || manifest.files().contains(path);
        let own = (self.inside(Path::new(path)).filter(is_own))
            .ok_or_else(|| throw(ctx, &format!("{path} is outside the module")))?;
        let read = std::fs::metadata(&own).and_then(|file| {
            match file.is_file() && file.len() <= manifest.memory as u64 {
                true => std::fs::read(&own),
                false => Err(std::io::Error::other("it is not a file that fits in the module's memory")),
            }
        });
        read.map_err(|error| throw(ctx, &format!("cannot read {path}: {error}")))
    }

    fn resolve(&self, ctx: &Ctx, from: &str, name: &str) -> Result<String> {
        let bare = name.strip_prefix("node:").unwrap_or(name);
        if ["buffer", "fs", "path"].contains(&bare) {
            return Ok(format!("node:{bare}"));
        }
        if !name.starts_with(['.', '/']) {
            let how = if self.module.manifest.is_lone {
                "begin the script with `#!/usr/bin/env node`"
            } else {
                "set `runtime: node`"
            };
            return Err(throw(
                ctx,
                &format!("`{name}` needs Node, which has no sandbox; to run on it, {how}"),
            ));
        }
        let path = self.inside(&Path::new(from).with_file_name("").join(name));
        let path = path.ok_or_else(|| throw(ctx, &format!("{name} is outside the module")))?;
        let found = script::resolve(&path).ok_or_else(|| throw(ctx, &format!("cannot find {name}")))?;
        Ok(found.display().to_string())
    }

    /// Follows no redirect, which could lead to a host that is not listed.
    fn fetch<'js>(&self, ctx: Ctx<'js>, request: &Object<'js>) -> Result<Object<'js>> {
        let manifest = &self.module.manifest;
        let url = Url::parse(&request.get::<_, String>("url")?)
            .map_err(|error| throw(&ctx, &format!("invalid URL: {error}")))?;
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        if !manifest
            .hosts
            .iter()
            .any(|listed| [host, &with_port].iter().any(|name| listed.eq_ignore_ascii_case(name)))
        {
            return Err(throw(
                &ctx,
                &format!("{with_port} is not among the `hosts` of the module's manifest"),
            ));
        }
        if self.client.get().is_none() {
            let client = http::client(&Tls::default(), manifest.timeout);
            _ = self.client.set(client.map_err(|error| throw(&ctx, error.message()))?);
        }
        let method = Method::from_bytes(request.get::<_, String>("method")?.as_bytes());
        let method = method.map_err(|error| throw(&ctx, &error.to_string()))?;
        let mut built = self.client.get().expect("it was just made").request(method, url);
        for header in request.get::<_, Vec<Vec<String>>>("headers")? {
            if let [name, value] = &header[..] {
                built = built.header(name, value);
            }
        }
        if let Some(body) = request.get::<_, Option<Bytes>>("body")? {
            built = built.body(bytes_of(&body));
        }
        // It ends a little early, so that a slow server is told from a slow module.
        let sent = block_on(async { built.timeout(self.limits.time_left().mul_f32(0.9)).send().await });
        let answer = Object::new(ctx.clone())?;
        match sent
            .and_then(|mut response| Ok((http::start_of_body(&mut response, manifest.memory)?, response)))
        {
            Err(error) if error.is_builder() => return Err(throw(&ctx, &fault::describe(&error))),
            Err(error) => answer.set("failure", fault::describe(&error))?,
            Ok((body, response)) => {
                let headers = response.headers().iter();
                let headers = headers.map(|(name, value)| {
                    vec![name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()]
                });
                answer.set("headers", headers.collect::<Vec<_>>())?;
                answer.set("status", response.status().as_u16())?;
                answer.set("body", Bytes::new_copy(ctx, body)?)?;
            }
        }
        Ok(answer)
    }
}

/// Serves `import`.
pub struct Imports(pub Rc<Host>);

impl Resolver for Imports {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        from: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        self.0.resolve(ctx, from, name)
    }
}

impl Loader for Imports {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<rquickjs::Module<'js, Declared>> {
        let source: String = ctx.globals().get::<_, Function>(SOURCE_OF)?.call((name,))?;
        let declared = rquickjs::Module::declare(ctx.clone(), name, source)?;
        let (meta, folder) = (declared.meta()?, Path::new(name).parent().unwrap_or(Path::new("")));
        meta.set("url", format!("file://{name}"))?;
        meta.set("filename", name)?;
        meta.set("dirname", folder.display().to_string())?;
        Ok(declared)
    }
}
