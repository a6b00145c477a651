; The low bits of an address survive a move, and its high bits do not.
method c2 ([I)I
    mov rbp, rsi
    and ebp, 0x1f
    call ()V {}  ; unproved: alignment-bits
    mov eax, ebp
    return

method c2 ([I)I
    mov rbp, rsi
    and ebp, 0xfffff
    call ()V {}  ; error: stale-address rbp
    mov eax, ebp
    return

; The distance between two pointers survives a move only if they are into one object.
method c2 ([II)J
    movsxd rdx, edx
    lea rbp, [rsi+rdx*4+0x10]
    sub rbp, rsi
    call ()V {}
    mov rax, rbp
    return

method c2 ([I[I)J
    mov rbp, rdx
    sub rbp, rsi
    call ()V {}  ; error: stale-address rbp
    mov rax, rbp
    return
