//! Only a snapshot has the maps of native wrappers.

use crate::{Scratch, build_tenant_command, iter_methods, list_default_jvms};
use reheat::internals::model::*;
use reheat::internals::verify::{Kind, Options, Verdict, Verifier};

#[test]
fn native_wrappers_are_clean_and_injected_faults_are_reported() {
    for mut jvm in list_default_jvms() {
        // A wrapper is made when its method is compiled, which this asks for at the first call.
        jvm.extend(["-Xcomp", "-XX:TieredStopAtLevel=1"].map(String::from));
        let scratch = Scratch::new();
        scratch.capture_command(&["--method", "java.*"], &build_tenant_command(&jvm, "")).exits(0);
        let (dump, options) = (scratch.open_snapshot(), Options::default());
        let verifier = Verifier::new(&dump, &options);
        let mut entries = 0;
        for wrapper in
            iter_methods(&dump).filter(|method| method.header.compiler == Compiler::Native)
        {
            let (name, verdict) =
                (&wrapper.header.name, verifier.verify_method(wrapper.clone()).verdict);
            let Some(safepoint) = wrapper.safepoints.first().filter(|it| !it.map.is_empty()) else {
                assert!(matches!(verdict, Verdict::Skipped(_)), "{name}: {verdict:?}");
                continue;
            };
            assert_eq!(verdict, Verdict::Clean, "{jvm:?}: {name}");
            let found = |plant: &dyn Fn(&mut Vec<Safepoint>)| {
                let mut faulty = wrapper.clone();
                plant(&mut faulty.safepoints);
                let findings = verifier.verify_method(faulty).findings.into_iter();
                findings.map(|finding| (finding.kind, finding.location)).collect::<Vec<_>>()
            };
            for (index, entry) in safepoint.map.iter().enumerate() {
                let dropped = found(&|all| all[0].map.retain(|other| other != entry));
                assert_eq!(dropped, [(Kind::MissingOop, Some(entry.location))], "{name}");
                let narrowed = found(&|all| all[0].map[index].kind = EntryKind::NarrowOop);
                assert_eq!(narrowed, [(Kind::WrongWidth, Some(entry.location))], "{name}");
                entries += 1;
            }
            let return_address = Location::Stack(wrapper.frame_size.unwrap() as i32 - 8);
            let extra = OopMapEntry { location: return_address, kind: EntryKind::Oop };
            let listed = found(&|all| all[0].map.push(extra));
            assert_eq!(listed, [(Kind::NotAnOop, Some(return_address))], "{name}");
            assert_eq!(found(&Vec::clear), [(Kind::MissingMap, None)], "{name}");
        }
        assert!(entries > 10, "{jvm:?}: {entries} entries");
    }
}
