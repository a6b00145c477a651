; An allocation is an object once its mark word and its klass are stored.
method c2 ()LNode; snapshot
    mov rbp, [r15+0x108]
    lea r10, [rbp+0x20]
    mov [r15+0x108], r10
    mov qword ptr [rbp], 1
    mov dword ptr [rbp+8], klass:Node
    call ()V {rbp=Oop}
    mov rax, rbp
    return

method c2 ()LNode; snapshot
    mov rbp, [r15+0x108]
    lea r10, [rbp+0x20]
    mov [r15+0x108], r10
    mov qword ptr [rbp], 1
    call ()V {rbp=Oop}  ; error: not-an-oop rbp
    mov dword ptr [rbp+8], klass:Node
    mov rax, rbp
    return

; An array of negative constant length always throws, so C2 emits nothing after the call, and an
; unrelated block follows.
method c2 (LNode;I)V snapshot
    mov rbp, rsi
    test edx, edx
    je other
    mov ebp, edx
    mov esi, 0x1000
    mov edx, -1
    call "new_array_blob (C2 runtime)" {}
other:
    call ()V {rbp=Oop}
    return

; With a valid length the call returns.
method c2 (LNode;I)V snapshot
    mov rbp, rsi
    test edx, edx
    je other
    mov ebp, edx
    mov esi, 0x1000
    mov edx, 1
    call "new_array_blob (C2 runtime)" {}
other:
    call ()V {rbp=Oop}  ; error: not-an-oop rbp
    return
