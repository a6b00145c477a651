//! Expands the grammar to the Java source of a test. A test depends only on its number.

use super::grammar::{Element, Grammar, Pattern, Template, parse_grammar};
use std::collections::HashMap;
use std::sync::LazyLock;

static GRAMMAR: LazyLock<Grammar> = LazyLock::new(parse_grammar);

/// The pools whose entries are local variables, which `#scope` discards.
const LOCAL_POOL_PREFIXES: [&str; 3] = ["variable_", "target_", "loop_"];

/// One generated class, whose method `test` is under test.
pub struct Test {
    pub name: String,
    pub source: String,
}

impl Test {
    pub fn generate(number: u64) -> Test {
        let name = format!("T{number}");
        let mut generator = Generator {
            random: fastrand::Rng::with_seed(number),
            bindings: Vec::new(),
            pools: HashMap::new(),
            nesting_depths: HashMap::new(),
            name_count: 0,
        };
        let source = indent_lines(&generator.expand_rule("class", vec![name.clone()]));
        Test { name, source }
    }
}

struct Generator {
    random: fastrand::Rng,
    /// The variables of all active rules, innermost last.
    bindings: Vec<(&'static str, String)>,
    pools: HashMap<String, Vec<String>>,
    /// The number of active `#nest` calls of each kind.
    nesting_depths: HashMap<String, u64>,
    name_count: usize,
}

impl Generator {
    fn expand_rule(&mut self, name: &str, arguments: Vec<String>) -> String {
        let is_match = |(pattern, argument): (&Pattern, &String)| {
            pattern.values.is_empty() || pattern.values.contains(argument)
        };
        let mut rules = GRAMMAR.get(name).into_iter().flatten();
        let rule = rules.find(|rule| {
            rule.parameters.len() == arguments.len()
                && rule.parameters.iter().zip(&arguments).all(is_match)
        });
        let rule = rule.unwrap_or_else(|| panic!("no rule matches #{name}({arguments:?})"));
        let binding_count = self.bindings.len();
        for (pattern, argument) in rule.parameters.iter().zip(arguments) {
            self.bindings.extend(pattern.variable.as_deref().map(|variable| (variable, argument)));
        }
        let text = self.expand_any(&rule.alternatives);
        self.bindings.truncate(binding_count);
        text
    }

    fn expand_any(&mut self, templates: &'static [Template]) -> String {
        let template = self.random.choice(templates).expect("a choice has an alternative");
        self.expand_template(template)
    }

    fn expand_template(&mut self, template: &'static Template) -> String {
        let expand_element = |element: &'static Element| match element {
            Element::Text(text) => text.clone(),
            Element::Variable(name) => {
                let binding = self.bindings.iter().rfind(|binding| binding.0 == name);
                binding.unwrap_or_else(|| panic!("${name} is not bound")).1.clone()
            }
            Element::Call(name, arguments) => self.expand_call(name, arguments),
        };
        template.iter().map(expand_element).collect()
    }

    fn expand_number(&mut self, template: &'static Template) -> i64 {
        let text = self.expand_template(template);
        text.parse().unwrap_or_else(|_| panic!("`{text}` is not an integer"))
    }

    fn expand_pool(&mut self, name: &'static Template) -> &mut Vec<String> {
        let name = self.expand_template(name);
        self.pools.entry(name).or_default()
    }

    fn expand_call(&mut self, name: &str, arguments: &'static [Template]) -> String {
        match (name, arguments) {
            ("", _) => self.expand_any(arguments),
            ("let", [variable, value]) if let [Element::Text(variable)] = &variable[..] => {
                let value = self.expand_template(value);
                self.bindings.push((variable, value));
                String::new()
            }
            ("range", [minimum, maximum]) => {
                let range = self.expand_number(minimum)..=self.expand_number(maximum);
                self.random.i64(range).to_string()
            }
            ("repeat", [count, body]) => (0..self.expand_number(count))
                .map(|index| {
                    self.bindings.push(("Index", index.to_string()));
                    self.expand_template(body)
                })
                .collect(),
            ("name", [prefix]) => {
                self.name_count += 1;
                let number = self.name_count;
                format!("{}{number}", self.expand_template(prefix))
            }
            ("add", [pool, entry]) => {
                let entry = self.expand_template(entry);
                self.expand_pool(pool).push(entry);
                String::new()
            }
            ("choose", [pool, fallback]) => {
                let entries = self.expand_pool(pool).clone();
                self.random.choice(entries).unwrap_or_else(|| self.expand_template(fallback))
            }
            ("list", [pool]) => self.expand_pool(pool).join(", "),
            ("lines", [pool]) => self.expand_pool(pool).join("\n"),
            ("scope", [body]) => self.expand_scope(body),
            ("nest", [kind, limit, inner, leaf]) => {
                let (kind, limit) = (self.expand_template(kind), self.expand_number(limit) as u64);
                let depth = self.nesting_depths.get(&kind).copied().unwrap_or_default();
                let is_inner = depth < limit && self.random.u64(..limit) >= depth;
                self.nesting_depths.insert(kind.clone(), depth + 1);
                let text = self.expand_template(if is_inner { inner } else { leaf });
                self.nesting_depths.insert(kind, depth);
                text
            }
            _ => {
                let arguments = arguments.iter().map(|it| self.expand_template(it)).collect();
                self.expand_rule(name, arguments)
            }
        }
    }

    fn expand_scope(&mut self, body: &'static Template) -> String {
        let is_local = |name: &str| LOCAL_POOL_PREFIXES.iter().any(|it| name.starts_with(it));
        let mut outer_pools = self.pools.clone();
        outer_pools.retain(|name, _| is_local(name));
        let text = self.expand_template(body);
        self.pools.retain(|name, _| !is_local(name));
        self.pools.extend(outer_pools);
        text
    }
}

/// Indents `source` by its braces, and removes its empty lines.
fn indent_lines(source: &str) -> String {
    let mut depth = 0;
    let indent_line = |line: &str| {
        let indentation = "    ".repeat(depth - usize::from(line.starts_with('}')));
        depth = depth + line.matches('{').count() - line.matches('}').count();
        format!("{indentation}{line}\n")
    };
    source.lines().map(str::trim).filter(|line| !line.is_empty()).map(indent_line).collect()
}
