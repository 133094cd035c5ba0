//! What the compiler says when a derive is misused.

#[test]
fn misuse_gives_one_error_at_the_authors_token() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
