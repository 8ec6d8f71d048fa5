fn main() {
    // `sqlx::migrate!` embeds the directory, and Cargo does not watch it by itself.
    println!("cargo:rerun-if-changed=migrations");
}
